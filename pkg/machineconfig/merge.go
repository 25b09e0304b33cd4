package machineconfig

import (
	"slices"
	"strings"
)

// directive is the value of a $patch key.
type directive string

const (
	directiveDelete  directive = "delete"
	directiveReplace directive = "replace"
)

// isDirectiveKey also takes $$patch, which is how talhelper's users escape it.
func isDirectiveKey(key string) bool { return key == "$patch" || key == "$$patch" }

func (n *node) directive() *node {
	if d := n.slot("$patch"); d != nil {
		return d
	}

	return n.slot("$$patch")
}

func (n *node) says(d directive) bool { return directive(n.directive().value()) == d }

// data returns a map's children but for the directive.
func (n *node) data() []*node {
	return slices.DeleteFunc(slices.Clone(n.children), func(child *node) bool { return isDirectiveKey(child.key) })
}

// mergeChild applies one entry of a patch to a map.
func (r *reporter) mergeChild(parent, patch *node, s *shape, at path) {
	target := parent.get(patch.key)

	switch {
	case patch.kind == kindNull:
	case patch.says(directiveDelete):
		r.deleteKey(target, patch, at)
	case target.is(patch.kind) && !patch.isScalar() && !replaces(patch, s):
		r.mergeInto(target, patch, s, at)
		patch.merged, target.merged = target.merged, patch
	default:
		if fresh := r.resolve(patch, s, at); fresh != nil {
			parent.put(fresh)
		}
	}
}

func replaces(patch *node, s *shape) bool {
	if patch.kind == kindList {
		return s != nil && s.replaced && !slices.ContainsFunc(patch.children, isDeletion) || isReplaceMarker(patch.get("0"))
	}

	return s != nil && s.replaced || patch.says(directiveReplace)
}

func isDeletion(item *node) bool { return item.says(directiveDelete) }

func isReplaceMarker(item *node) bool { return item.says(directiveReplace) && len(item.children) == 1 }

// resolve applies a patch to nothing, which leaves its data without nulls and directives. It returns
// nil if there were only those: {} and [] have meanings of their own, and must not appear by accident.
func (r *reporter) resolve(patch *node, s *shape, at path) *node {
	fresh := patch.shell()
	if patch.isScalar() {
		return fresh
	}

	r.mergeInto(fresh, patch, s, at)

	if len(fresh.children) == 0 && len(patch.children) > 0 && !replaces(patch, nil) {
		return nil
	}

	return fresh
}

func (r *reporter) mergeInto(target, patch *node, s *shape, at path) {
	if patch.kind == kindList {
		r.mergeList(target, patch, s, at)

		return
	}

	for _, child := range patch.children {
		switch {
		case isDirectiveKey(child.key):
			r.checkDirective(child, at)
		case child.kind == kindNull && s != nil && s.form == formMap:
			r.add(SeverityNote, codeNoEffect, child.position(), at.with(child.key), "a key with no value changes nothing", `write "" for an empty value, or {$patch: delete} to remove it`)
		case child.kind == kindNull && s != nil && s.form == formObject && !s.open && s.child(child.key) == nil:
			r.add(SeverityWarning, codeUnknownKey, child.position(), at.with(child.key), "unknown key, with no value", "check its spelling, and the indentation below it")
		default:
			respell(child, target, patch, s)
			r.mergeChild(target, child, s.child(child.key), at.with(child.key))
		}
	}
}

// respell makes a flag meet the one that an earlier layer spelt with "_" for "-", or the reverse.
func respell(flag, target, patch *node, s *shape) {
	if item := s.child(""); item == nil || item.form != formArg || target.get(flag.key) != nil {
		return
	}

	for _, other := range []string{strings.ReplaceAll(flag.key, "_", "-"), strings.ReplaceAll(flag.key, "-", "_")} {
		if target.get(other) != nil && patch.get(other) == nil {
			flag.key = other
		}
	}
}

func (r *reporter) mergeList(target, patch *node, s *shape, at path) {
	var added, deletions []*node

	for i, item := range patch.all() {
		switch {
		case isReplaceMarker(item) && i > 0:
			r.fail(codeDirective, item.position(), at, "$patch: replace must be the list's first item", "move it to the top")
		case isReplaceMarker(item):
		case isDeletion(item) && len(item.data()) != 1:
			r.fail(codeDirective, item.position(), at, "$patch: delete in a list needs exactly one key to match", "write it as {name: old, $patch: delete}")
		case isDeletion(item):
			deletions = append(deletions, item.data()[0])
		default:
			if fresh := r.resolve(item, s.child(""), at.at(i)); fresh != nil {
				added = append(added, fresh)
			}
		}
	}

	r.deleteItems(target, deletions, added, at)
	appendNew(target, added)
}

// deleteItems spares what the same patch adds, so that applying it twice equals applying it once.
func (r *reporter) deleteItems(list *node, deletions, added []*node, at path) {
	if len(deletions) == 0 {
		return
	}

	spared, matched := fingerprints(added), map[string]bool{}
	for _, match := range deletions {
		matched[match.key+match.fingerprint()] = false
	}

	list.index = nil
	list.children = slices.DeleteFunc(list.children, func(item *node) bool {
		doomed := false

		for _, entry := range item.all() {
			id := entry.key + entry.fingerprint()
			if _, wanted := matched[id]; wanted && item.kind == kindMap {
				matched[id], doomed = true, true
			}
		}

		return doomed && spared[item.fingerprint()] == nil
	})

	for _, match := range deletions {
		if !matched[match.key+match.fingerprint()] {
			r.add(SeverityNote, codeNoEffect, match.position(), at, "no item has this "+quote(match.key)+", so none is deleted", "")
		}
	}
}

// appendNew skips the items that the list had before. Repeats within one patch stay:
// in a command line they matter.
func appendNew(list *node, items []*node) {
	if len(list.children) == 0 {
		list.children, list.index = items, nil

		return
	}

	if list.index == nil {
		list.index = fingerprints(list.children)
	}

	items = slices.DeleteFunc(items, func(item *node) bool { return list.index[item.fingerprint()] != nil })
	for _, item := range items {
		list.children = append(list.children, item)
		list.index[item.fingerprint()] = item
	}
}

func fingerprints(items []*node) map[string]*node {
	index := make(map[string]*node, len(items))
	for _, item := range items {
		index[item.fingerprint()] = item
	}

	return index
}

func (r *reporter) checkDirective(n *node, at path) {
	if d := directive(n.value()); d != directiveDelete && d != directiveReplace {
		r.fail(codeDirective, n.position(), at, "unknown directive "+quote(n.text), "$patch is either delete or replace")
	}
}

func (r *reporter) deleteKey(target, patch *node, at path) {
	switch rest := patch.data(); {
	case len(rest) > 0:
		r.fail(codeDirective, rest[0].keyAt.position(), at, "$patch: delete removes the whole key, so "+quote(rest[0].key)+" beside it would be lost",
			"put {$patch: delete} under the key to remove, or use $patch: replace")
	case target == nil:
		r.add(SeverityNote, codeNoEffect, patch.position(), at, "there is nothing here to delete", "")
	default:
		target.remove()
	}
}
