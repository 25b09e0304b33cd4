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

// applyJSONPatch applies RFC 6902 operations to the main document. It edits the tree directly, because a library would
// convert it to JSON and lose the positions.
func (p *patcher) applyJSONPatch(operations *node) {
	if p.documents.get(mainDocument) == nil {
		p.documents.put(&node{kind: kindMap, key: mainDocument, at: operations.at})
	}

	for _, operation := range operations.all() {
		if failure := p.applyOperation(operation); failure != nil {
			p.fail(codeJSONPatch, cmp.Or(operation.get("path"), operation).position(), nil, failure.message, failure.hint)

			return // later operations may depend on this one
		}
	}
}

func (p *patcher) applyOperation(operation *node) *patchFailure {
	name, known := operation.get("op").value(), []string{"add", "remove", "replace", "move", "copy", "test"}
	if !slices.Contains(known, name) {
		return &patchFailure{"a patch that is a list must hold RFC 6902 operations", `set "op" to one of ` + strings.Join(known, ", ")}
	}

	target, failure := p.locate(operation, "path")
	if failure != nil {
		return failure
	}

	if name == "move" || name == "copy" {
		return p.transfer(operation, target, name == "move")
	}

	if name != "add" && target.value() == nil {
		return target.absent()
	}

	switch value := operation.entry("value"); {
	case name == "remove":
		target.remove()
	case value == nil:
		return &patchFailure{name + ` needs a "value"`, "add one"}
	case name == "test" && target.value().json() != value.json():
		return &patchFailure{fmt.Sprintf("the test of %s failed", target), "the config has another value there"}
	case name != "test":
		return p.place(value, target, name == "replace")
	}

	return nil
}

func (p *patcher) transfer(operation *node, target pointer, move bool) *patchFailure {
	source, failure := p.locate(operation, "from")
	if failure != nil {
		return failure
	}

	if source.value() == nil {
		return source.absent()
	}

	value := source.value()

	if move {
		if len(target.keys) > len(source.keys) && slices.Equal(target.keys[:len(source.keys)], source.keys) {
			return &patchFailure{fmt.Sprintf("%s cannot be moved into itself", source), "use copy"}
		}

		// The removal may have shifted list indexes in the target's path.
		source.remove()

		if target, failure = p.locate(operation, "path"); failure != nil {
			return failure
		}
	}

	return p.place(value, target, false)
}

func (p *patcher) place(value *node, target pointer, replace bool) *patchFailure {
	size := sizeOf(value)
	size.depth += len(target.keys)

	if exceeded := p.parser.addToTotal(size); exceeded != "" {
		return &patchFailure{exceeded, "make it flatter or smaller"}
	}

	if value.kind == kindNull {
		p.add(SeverityWarning, codeNoEffect, target.at.position(), nil, "a null value changes nothing", "use the remove operation")

		return nil
	}

	// Unlike a merge, the operation creates the value even if it holds only nulls.
	value = cmp.Or((&patcher{reporter: p.reporter, copies: true}).resolve(value, nil, target.keys), value.emptyCopy())

	if replace {
		value.key, value.keyAt = target.value().key, target.value().keyAt
		target.parent.replace(target.parent.find(target.key()), value)

		return nil
	}

	return target.insert(value)
}

// pointer is a resolved JSON pointer. Its parent exists, but its value may not.
type pointer struct {
	keys   path
	parent *node
	at     mark
}

func (p *patcher) locate(operation *node, member string) (pointer, *patchFailure) {
	text := operation.get(member)
	if !strings.HasPrefix(text.value(), "/") {
		return pointer{}, &patchFailure{fmt.Sprintf("%q must be a JSON pointer", member), "write it as /machine/kubelet/image"}
	}

	keys := path(strings.Split(text.value()[1:], "/"))
	for i, key := range keys {
		keys[i] = strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~")
	}

	ptr := pointer{keys: keys[:1], parent: p.documents.own(mainDocument), at: text.at}

	for ; ; ptr.parent, ptr.keys = ptr.parent.own(ptr.key()), keys[:len(ptr.keys)+1] {
		if ptr.parent.is(kindList) {
			ptr.parent.edit().fingerprints = nil // its items' fingerprints are about to change
		}

		if len(ptr.keys) == len(keys) {
			return ptr, nil
		}

		if next := ptr.value(); next == nil || next.isScalar() {
			return ptr, ptr.absent()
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
	if suggestion, ok := spell.Closest(p.key(), siblings); ok && suggestion != p.key() {
		hint = "did you mean " + quote(suggestion) + "?"
	}

	return &patchFailure{"the config has nothing at " + p.String(), hint}
}

func (p pointer) remove() {
	if index, _ := strconv.Atoi(p.key()); p.parent.kind == kindList {
		p.parent.edit().children = slices.Delete(p.parent.children(), index, index+1)
	} else {
		p.parent.remove(p.key())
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
		index, err = len(p.parent.children()), nil
	}

	if err != nil || index < 0 || index > len(p.parent.children()) {
		return &patchFailure{fmt.Sprintf("%s is not a valid index in a list of length %d", p, len(p.parent.children())), `end the pointer in "-" to append`}
	}

	value.key, value.keyAt = "", mark{}
	p.parent.edit().children = slices.Insert(p.parent.children(), index, value)

	return nil
}
