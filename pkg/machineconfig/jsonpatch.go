package machineconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/spell"
)

// patchFailure says why an operation failed, and how to fix it.
type patchFailure struct{ message, hint string }

// applyJSONPatch runs RFC 6902 on the main document. It works on the tree itself, since a
// library would go through JSON and lose the origins.
func (s *stream) applyJSONPatch(operations *node) {
	if s.documents.get(mainDocument) == nil {
		s.documents.put(&node{kind: kindMap, key: mainDocument, at: operations.at})
	}

	for _, operation := range operations.all() {
		if failure := s.applyOperation(operation); failure != nil {
			s.fail(codeJSONPatch, cmp.Or(operation.get("path"), operation).position(), nil, failure.message, failure.hint)

			return // later operations may depend on this one
		}
	}
}

func (s *stream) applyOperation(operation *node) *patchFailure {
	name, known := operation.get("op").value(), []string{"add", "remove", "replace", "move", "copy", "test"}
	if !slices.Contains(known, name) {
		return &patchFailure{"a patch that is a list must hold RFC 6902 operations", `set "op" to one of ` + strings.Join(known, ", ")}
	}

	target, failure := s.locate(operation, "path")
	if failure != nil {
		return failure
	}

	if name == "move" || name == "copy" {
		return s.transfer(operation, target, name == "move")
	}

	if name != "add" && target.value() == nil {
		return target.absent()
	}

	switch value := operation.slot("value"); {
	case name == "remove":
		target.remove()
	case value == nil:
		return &patchFailure{name + ` needs a "value"`, "add one"}
	case name == "test" && toDocument(target.value().plainData()) != toDocument(value.plainData()):
		return &patchFailure{fmt.Sprintf("the test of %s failed", target), "the config has another value there"}
	case name != "test":
		return s.place(value, target, name == "replace")
	}

	return nil
}

func (s *stream) transfer(operation *node, target pointer, move bool) *patchFailure {
	source, failure := s.locate(operation, "from")
	if failure != nil {
		return failure
	}

	if source.value() == nil {
		return source.absent()
	}

	value := new(*source.value()) // the removal below changes the node in place

	if move {
		if len(target.keys) > len(source.keys) && slices.Equal(target.keys[:len(source.keys)], source.keys) {
			return &patchFailure{fmt.Sprintf("%s cannot be moved into itself", source), "use copy"}
		}

		// The removal may shift the list items on the way to the target.
		source.remove()

		if target, failure = s.locate(operation, "path"); failure != nil {
			return failure
		}
	}

	return s.place(value, target, false)
}

func (s *stream) place(value *node, target pointer, replace bool) *patchFailure {
	size := value.measure()
	size.depth += len(target.keys)

	if excess := s.spend(size); excess != "" {
		return &patchFailure{excess, "make it flatter or smaller"}
	}

	if value.kind == kindNull {
		s.add(SeverityNote, codeNoEffect, target.at.position(), nil, "a null value changes nothing", "use the remove operation")

		return nil
	}

	// Unlike a merge, the operation says that there is to be a value here, even if nulls are all it holds.
	value = cmp.Or(s.resolve(value, nil, target.keys), value.shell())

	if replace {
		value.key, value.keyAt = target.value().key, target.value().keyAt
		target.value().become(value)

		return nil
	}

	return target.insert(value)
}

// pointer is a place whose parent exists.
type pointer struct {
	keys   path
	parent *node
	at     mark
}

func (s *stream) locate(operation *node, member string) (pointer, *patchFailure) {
	text := operation.get(member)
	if !strings.HasPrefix(text.value(), "/") {
		return pointer{}, &patchFailure{fmt.Sprintf("%q must be a JSON pointer", member), "write it as /machine/kubelet/image"}
	}

	keys := path(strings.Split(text.value()[1:], "/"))
	for i, key := range keys {
		keys[i] = strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~")
	}

	p := pointer{keys: keys[:1], parent: s.documents.get(mainDocument), at: text.at}

	for ; ; p.parent, p.keys = p.value(), keys[:len(p.keys)+1] {
		if p.parent.is(kindList) {
			p.parent.index = nil // its items' fingerprints are about to change
		}

		if len(p.keys) == len(keys) {
			return p, nil
		}

		if next := p.value(); next == nil || next.isScalar() {
			return p, p.absent()
		}
	}
}

func (p pointer) String() string { return quote("/" + strings.Join(p.keys, "/")) }

func (p pointer) key() string { return p.keys[len(p.keys)-1] }

func (p pointer) value() *node { return p.parent.get(p.key()) }

func (p pointer) absent() *patchFailure {
	var siblings []string
	for _, child := range p.parent.all() {
		siblings = append(siblings, child.key)
	}

	hint := `add that first, write "/" in a key as "~1", or use a merge patch`
	if meant, ok := spell.Closest(p.key(), siblings); ok && meant != p.key() {
		hint = "did you mean " + quote(meant) + "?"
	}

	return &patchFailure{"the config has nothing at " + p.String(), hint}
}

func (p pointer) remove() {
	if index, _ := strconv.Atoi(p.key()); p.parent.kind == kindList {
		p.parent.children = slices.Delete(p.parent.children, index, index+1)
	} else {
		p.value().remove()
	}
}

func (p pointer) insert(value *node) *patchFailure {
	if p.parent.kind == kindMap {
		if isDirectiveKey(p.key()) {
			return &patchFailure{"$patch cannot be used in a pointer", "use the remove or replace operation"}
		}

		value.key, value.keyAt = p.key(), p.at
		p.parent.put(value)

		return nil
	}

	index, err := strconv.Atoi(p.key())
	if p.key() == "-" {
		index, err = len(p.parent.children), nil
	}

	if err != nil || index < 0 || index > len(p.parent.children) {
		return &patchFailure{fmt.Sprintf("%s is not a valid index in a list of length %d", p, len(p.parent.children)), `end the pointer in "-" to append`}
	}

	value.key, value.keyAt = "", mark{}
	p.parent.children = slices.Insert(p.parent.children, index, value)

	return nil
}
