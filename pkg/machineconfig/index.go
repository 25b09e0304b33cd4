package machineconfig

import (
	"hash/maphash"
	"slices"
)

// keyIndex is a hash table that finds a map's children by key. It takes a third of the memory of a Go map, because it
// holds only their places.
type keyIndex struct {
	seed maphash.Seed
	// slots holds each place plus one. At least half of the slots are zero.
	slots []int32
}

// slot returns the slot of a key, or the free one where it belongs.
func (x *keyIndex) slot(children []*node, key string) *int32 {
	for i := maphash.String(x.seed, key); ; i++ {
		if slot := &x.slots[i%uint64(len(x.slots))]; *slot == 0 || children[*slot-1].key == key {
			return slot
		}
	}
}

// find returns the place of a key among the children, or -1.
func (x *keyIndex) find(children []*node, key string) int { return int(*x.slot(children, key)) - 1 }

// withLast returns an index of all children. x is nil, or lacks only the last one.
func (x *keyIndex) withLast(children []*node) *keyIndex {
	first := len(children) - 1
	if x == nil || 2*len(children) > len(x.slots) {
		x, first = &keyIndex{maphash.MakeSeed(), make([]int32, 4*len(children))}, 0
	}

	for i := first; i < len(children); i++ {
		*x.slot(children, children[i].key) = int32(i + 1)
	}

	return x
}

func (x *keyIndex) clone() *keyIndex {
	if x == nil {
		return nil
	}

	return &keyIndex{x.seed, slices.Clone(x.slots)}
}
