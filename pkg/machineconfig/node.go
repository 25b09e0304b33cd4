package machineconfig

import (
	"iter"
	"slices"
	"strconv"
	"strings"
)

type kind uint8

const (
	kindNull kind = iota // also a key that a patch deleted
	kindText
	kindNumber
	kindBool
	kindList
	kindMap
)

func (k kind) String() string {
	return [...]string{"empty", "text", "a number", "true or false", "a list", "a map"}[k]
}

// mark is a compact Position.
type mark struct {
	file         *string
	line, column int32
}

func (m mark) position() Position {
	if m.file == nil || *m.file == "" {
		return Position{}
	}

	return Position{File: *m.file, Line: int(m.line), Column: int(m.column)}
}

// node is a YAML value that knows where it was written. Aliases are expanded into copies, so
// patches change a tree in place, at a cost that depends on the patch alone.
type node struct {
	kind kind
	// plain is set on a scalar written without quotes.
	plain bool
	// invalid is set once an error has been reported, so that no second one follows from it.
	invalid bool

	key       string // in the parent, if that is a map
	text      string // of a scalar, as typed: 1.10 stays 1.10
	keyAt, at mark

	children []*node
	// index finds a large map's children by key, and a list's by fingerprint. Reads never change it.
	index map[string]*node
	// overrode is the value that was here before.
	overrode *node
	// merged chains the patches that were merged into this list or map, newest first.
	merged *node
}

func (n *node) is(k kind) bool { return n != nil && n.kind == k }

func (n *node) isScalar() bool { return n != nil && n.kind >= kindText && n.kind <= kindBool }

// isEmpty is true of an absent value, "", [] and {}.
func (n *node) isEmpty() bool {
	for range n.all() {
		return false
	}

	return !n.isScalar() || n.text == ""
}

// position is that of a scalar itself, and that of the key of a list or map.
func (n *node) position() Position {
	switch {
	case n == nil:
		return Position{}
	case n.isScalar() || n.keyAt.file == nil:
		return n.at.position()
	default:
		return n.keyAt.position()
	}
}

// all yields the children that are not null, with their indexes.
func (n *node) all() iter.Seq2[int, *node] {
	return func(yield func(int, *node) bool) {
		if n == nil {
			return
		}

		for i, child := range n.children {
			if child.kind != kindNull && !yield(i, child) {
				return
			}
		}
	}
}

// slot returns a map's child, even a null one.
func (n *node) slot(key string) *node {
	if !n.is(kindMap) {
		return nil
	}

	if n.index != nil {
		return n.index[key]
	}

	if i := slices.IndexFunc(n.children, func(child *node) bool { return child.key == key }); i >= 0 {
		return n.children[i]
	}

	return nil
}

// get follows map keys and list indexes, and returns nil if they lead to no value.
func (n *node) get(keys ...string) *node {
	for _, key := range keys {
		if i, err := strconv.Atoi(key); n.is(kindList) && err == nil && i >= 0 && i < len(n.children) {
			n = n.children[i]
		} else {
			n = n.slot(key)
		}
	}

	if n.is(kindNull) {
		return nil
	}

	return n
}

// value is a scalar's text without the space around it, or "" if n is no valid scalar.
func (n *node) value() string {
	if !n.isScalar() || n.invalid {
		return ""
	}

	return strings.TrimSpace(n.text)
}

// put sets a map's child under the child's key, and remembers what it overrides.
func (n *node) put(child *node) {
	if old := n.slot(child.key); old != nil {
		old.become(child)

		return
	}

	const worthIndexing = 8

	if n.children = append(n.children, child); n.index != nil {
		n.index[child.key] = child
	} else if len(n.children) > worthIndexing {
		n.index = make(map[string]*node, len(n.children))
		for _, child := range n.children {
			n.index[child.key] = child
		}
	}
}

func (n *node) become(other *node) {
	before := *n
	*n = *other
	n.overrode = &before
}

// remove leaves a null in a map child's place, which keeps the map's index valid.
func (n *node) remove() { n.become(&node{key: n.key}) }

// shell is n without its content or history.
func (n *node) shell() *node {
	return &node{kind: n.kind, plain: n.plain, key: n.key, text: n.text, keyAt: n.keyAt, at: n.at}
}

func (n *node) measure() extent {
	size := extent{nodes: 1, bytes: len(n.key) + len(n.text)}
	for _, child := range n.children {
		size = size.holding(child.measure())
	}

	return size
}

// fingerprint is equal for values that are, whatever their key order and quoting.
func (n *node) fingerprint() string {
	if n.isScalar() {
		return strconv.Quote(n.text)
	}

	var parts []string

	for _, child := range n.all() {
		if n.kind == kindMap {
			parts = append(parts, strconv.Quote(child.key)+child.fingerprint())
		} else {
			parts = append(parts, child.fingerprint())
		}
	}

	if n.kind == kindMap {
		slices.Sort(parts)

		return "{" + strings.Join(parts, ",") + "}"
	}

	return "[" + strings.Join(parts, ",") + "]"
}
