package machineconfig

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/spell"
)

// applyJSONPatch runs RFC 6902 on the main document. It works on the tree itself, since a
// library would go through JSON and lose the origins.
func (s *stream) applyJSONPatch(operations *node) {
	if s.documents.get(mainDocument) == nil {
		s.documents.put(&node{kind: kindMap, key: mainDocument, at: operations.at})
	}

	for _, operation := range operations.all() {
		if err := s.applyOperation(operation); err != nil {
			at := operation.position()
			if pointer := operation.get("path"); pointer != nil {
				at = pointer.position()
			}

			message, hint, _ := strings.Cut(err.Error(), "; ")
			s.fail(codeJSONPatch, at, nil, message, hint)

			return // the later operations build on this one
		}
	}
}

func (s *stream) applyOperation(operation *node) error {
	name, known := operation.get("op").value(), []string{"add", "remove", "replace", "move", "copy", "test"}
	if !slices.Contains(known, name) {
		return errors.New(`a patch that is a list holds RFC 6902 operations; give each an "op" of ` + strings.Join(known, ", "))
	}

	target, err := s.locate(operation, "path")
	if err != nil {
		return err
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
		return fmt.Errorf(`%s needs a "value"; add one`, name)
	case name == "test" && toDocument(target.value().plainData()) != toDocument(value.plainData()):
		return fmt.Errorf("the test of %s fails; the config has another value there", target)
	case name != "test":
		return s.place(value, target, name == "replace")
	}

	return nil
}

func (s *stream) transfer(operation *node, target pointer, move bool) error {
	source, err := s.locate(operation, "from")
	if err != nil {
		return err
	}

	if source.value() == nil {
		return source.absent()
	}

	value := new(*source.value()) // the removal below changes the node in place

	if move {
		if len(target.keys) > len(source.keys) && slices.Equal(target.keys[:len(source.keys)], source.keys) {
			return fmt.Errorf("%s cannot move into itself; use copy", source)
		}

		// The removal may shift the list items on the way to the target.
		source.remove()

		if target, err = s.locate(operation, "path"); err != nil {
			return err
		}
	}

	return s.place(value, target, false)
}

func (s *stream) place(value *node, target pointer, replace bool) error {
	size := value.measure()
	size.depth += len(target.keys)

	if excess := s.spend(size); excess != "" {
		return errors.New(excess + "; make it flatter or smaller")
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

func (s *stream) locate(operation *node, member string) (pointer, error) {
	text := operation.get(member)
	if !strings.HasPrefix(text.value(), "/") {
		return pointer{}, fmt.Errorf(`%q must be a JSON pointer; write it as /machine/kubelet/image`, member)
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

func (p pointer) absent() error {
	var siblings []string
	for _, child := range p.parent.all() {
		siblings = append(siblings, child.key)
	}

	if meant, ok := spell.Closest(p.key(), siblings); ok && meant != p.key() {
		return fmt.Errorf("the config has nothing at %s; did you mean %s?", p, quote(meant))
	}

	return fmt.Errorf(`the config has nothing at %s; add that first, write "/" in a key as "~1", or use a merge patch`, p)
}

func (p pointer) remove() {
	if index, _ := strconv.Atoi(p.key()); p.parent.kind == kindList {
		p.parent.children = slices.Delete(p.parent.children, index, index+1)
	} else {
		p.value().remove()
	}
}

func (p pointer) insert(value *node) error {
	if p.parent.kind == kindMap {
		if isDirectiveKey(p.key()) {
			return errors.New("$patch has no meaning in a pointer; use the remove or replace operation")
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
		return fmt.Errorf(`%s is no place in a list of %d; end the pointer in "-" to append`, p, len(p.parent.children))
	}

	value.key, value.keyAt = "", mark{}
	p.parent.children = slices.Insert(p.parent.children, index, value)

	return nil
}
