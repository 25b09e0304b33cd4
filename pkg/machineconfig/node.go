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

// node is a YAML value with its position. Aliases are expanded into copies, so a patch can change the tree in place, in
// a time that depends only on the size of the patch. A config may have a million nodes, so they are kept small.
type node struct {
	kind kind
	// plain is set on a scalar written without quotes.
	plain bool
	// invalid is set once an error has been reported for the node, to prevent follow-up errors.
	invalid bool
	// shared is set on a value that is both in the config and in the patch that brought it. See own.
	shared bool

	key       string // in the parent; empty in a list
	text      string // of a scalar, as typed: 1.10 stays 1.10
	keyAt, at mark

	// optional is nil for most scalars. Read it with links, and change it with edit.
	optional *links
}

// links holds a node's relations to others.
type links struct {
	children []*node
	// index finds a large map's children by key. Reads never change it.
	index *keyIndex
	// fingerprints caches those of a list's items.
	fingerprints map[string]bool
	// previous is the value that this one replaced.
	previous *node
	// merged chains the patches that were merged into this list or map, newest first.
	merged *node
	// written is the key path of a value from a KubeletConfiguration, which differs from its path in the merged config.
	written *path
}

func (n *node) links() links {
	if n.optional == nil {
		return links{}
	}

	return *n.optional
}

func (n *node) edit() *links {
	if n.optional == nil {
		n.optional = &links{}
	}

	return n.optional
}

func (n *node) children() []*node { return n.links().children }

func (n *node) is(k kind) bool { return n != nil && n.kind == k }

func (n *node) isScalar() bool { return n != nil && n.kind >= kindText && n.kind <= kindBool }

// isEmpty reports whether the value is absent, "", [] or {}.
func (n *node) isEmpty() bool {
	for range n.all() {
		return false
	}

	return !n.isScalar() || n.text == ""
}

// position returns the position of a scalar, or of the key of a list or map.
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

		for i, child := range n.children() {
			if child.kind != kindNull && !yield(i, child) {
				return
			}
		}
	}
}

// present returns a copy of the children that are not null.
func (n *node) present() []*node {
	return slices.DeleteFunc(slices.Clone(n.children()), func(child *node) bool { return child.kind == kindNull })
}

// find returns the place of a map key or list index among the children, or -1.
func (n *node) find(key string) int {
	switch {
	case n.is(kindList):
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(n.children()) {
			return i
		}
	case n.is(kindMap) && n.links().index != nil:
		return n.links().index.find(n.children(), key)
	case n.is(kindMap):
		return slices.IndexFunc(n.children(), func(child *node) bool { return child.key == key })
	}

	return -1
}

// entry returns the child with a map key or list index, even if it is null.
func (n *node) entry(key string) *node {
	if i := n.find(key); i >= 0 {
		return n.children()[i]
	}

	return nil
}

// get follows map keys and list indexes, and returns nil if they lead to no value.
func (n *node) get(keys ...string) *node {
	for _, key := range keys {
		n = n.entry(key)
	}

	if n.is(kindNull) {
		return nil
	}

	return n
}

// value returns a scalar's trimmed text, or "" if n is not a valid scalar.
func (n *node) value() string { return strings.TrimSpace(n.verbatim()) }

// verbatim is like value, but keeps the space around the text.
func (n *node) verbatim() string {
	if !n.isScalar() || n.invalid {
		return ""
	}

	return n.text
}

// own is like get for one key, but returns a child that may be changed. A shared child is first replaced by a copy, so
// that its patch stays as it was written.
func (n *node) own(key string) *node {
	if child := n.get(key); child != nil && child.shared {
		n.children()[n.find(key)] = child.shallowCopy()
	}

	return n.get(key)
}

// put adds a child to a map under the child's key.
func (n *node) put(child *node) {
	if i := n.find(child.key); i >= 0 {
		n.replace(i, child)

		return
	}

	const worthIndexing = 8

	l := n.edit()
	if l.children = append(l.children, child); len(l.children) > worthIndexing {
		l.index = l.index.withLast(l.children)
	}
}

// replace keeps the replaced value in the child's history.
func (n *node) replace(i int, child *node) {
	child.edit().previous, n.children()[i] = n.children()[i], child
}

// remove replaces a map's child with null, which keeps the map's index valid.
func (n *node) remove(key string) { n.put(&node{key: key}) }

// removeChildren is for a patch, whose children have no history to keep.
func (n *node) removeChildren(unwanted func(*node) bool) {
	n.edit().children, n.edit().index = slices.DeleteFunc(n.children(), unwanted), nil
}

// emptyCopy returns n without its children or history.
func (n *node) emptyCopy() *node {
	empty := &node{kind: n.kind, plain: n.plain, key: n.key, text: n.text, keyAt: n.keyAt, at: n.at}
	if written := n.links().written; written != nil {
		empty.edit().written = written
	}

	return empty
}

// shallowCopy returns a node with the same children and history.
func (n *node) shallowCopy() *node {
	other, l := n.emptyCopy(), n.links()
	l.children, l.index, l.fingerprints = slices.Clone(l.children), l.index.clone(), nil
	other.optional = &l

	return other
}

func sizeOf(n *node) treeSize {
	size := treeSize{nodes: 1, bytes: len(n.key) + len(n.text)}
	for _, child := range n.children() {
		size = size.withChild(sizeOf(child))
	}

	return size
}

// fingerprint is the same for equal values, regardless of key order and quoting.
func (n *node) fingerprint() string {
	if n.isScalar() {
		return strconv.Quote(n.text)
	}

	var parts []string

	for _, child := range n.all() {
		parts = append(parts, strconv.Quote(child.key)+child.fingerprint())
	}

	if n.kind == kindMap {
		slices.Sort(parts)

		return "{" + strings.Join(parts, ",") + "}"
	}

	return "[" + strings.Join(parts, ",") + "]"
}
