package machineconfig

import (
	"cmp"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
)

// directive is the value of a $patch key.
type directive string

const (
	directiveDelete  directive = "delete"
	directiveReplace directive = "replace"
)

// isDirectiveKey also accepts $$patch, the escaped form that talhelper's users write.
func isDirectiveKey(key string) bool { return key == "$patch" || key == "$$patch" }

func (n *node) hasDirective(d directive) bool {
	return directive(cmp.Or(n.entry("$patch"), n.entry("$$patch")).value()) == d
}

func withoutDirective(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(n.children), func(child *node) bool { return isDirectiveKey(child.key) })
}

// merger applies strategic merge patches.
type merger struct{ *reporter }

// mergeChild applies one entry of a patch to a map.
func (m merger) mergeChild(parent, patch *node, s *shape, at path) {
	target := parent.get(patch.key)

	switch {
	case patch.kind == kindNull:
	case patch.hasDirective(directiveDelete):
		m.deleteKey(target, patch, at)
	case target.is(patch.kind) && !patch.isScalar() && !replaces(patch, s):
		m.mergeInto(target, patch, s, at)
		patch.merged, target.merged = target.merged, patch
	default:
		if fresh := m.resolve(patch, s, at); fresh != nil {
			parent.put(fresh)
		}
	}
}

func replaces(patch *node, s *shape) bool {
	if patch.kind == kindList {
		return s != nil && s.replaced && !slices.ContainsFunc(patch.children, isDeletion) || isReplaceMarker(patch.get("0"))
	}

	return s != nil && s.replaced || patch.hasDirective(directiveReplace)
}

func isDeletion(item *node) bool { return item.hasDirective(directiveDelete) }

func isReplaceMarker(item *node) bool {
	return item.hasDirective(directiveReplace) && len(item.children) == 1
}

// resolve returns a patch's data without nulls and directives. It returns nil if nothing else is there, because {} and
// [] are meaningful values and must not appear by accident.
func (m merger) resolve(patch *node, s *shape, at path) *node {
	fresh := patch.emptyCopy()
	if patch.isScalar() {
		return fresh
	}

	m.mergeInto(fresh, patch, s, at)

	if len(fresh.children) == 0 && len(patch.children) > 0 && !replaces(patch, nil) {
		return nil
	}

	return fresh
}

func (m merger) mergeInto(target, patch *node, s *shape, at path) {
	if patch.kind == kindList {
		m.mergeList(target, patch, s, at)

		return
	}

	for _, child := range patch.children {
		switch {
		case isDirectiveKey(child.key):
			m.checkDirective(child, at)
		case child.kind == kindNull && s != nil && (s.form == formMap || s.kubeletFile != nil):
			m.add(SeverityNote, codeNoEffect, child.position(), at.with(child.key), "a key with no value changes nothing", `write "" for an empty value, or {$patch: delete} to remove it`)
		case child.kind == kindNull && s != nil && s.form == formObject && !s.open && s.child(child.key) == nil:
			m.add(SeverityWarning, codeUnknownKey, child.position(), at.with(child.key), "unknown key, with no value", "check its spelling, and the indentation below it")
		default:
			matchFlagSpelling(child, target, patch, s)
			m.mergeChild(target, child, s.child(child.key), at.with(child.key))
		}
	}
}

// matchFlagSpelling renames a flag to match an earlier layer that wrote "_" for "-", or the reverse.
func matchFlagSpelling(flag, target, patch *node, s *shape) {
	if item := s.child(""); item == nil || item.form != formArg || target.get(flag.key) != nil {
		return
	}

	for _, other := range []string{strings.ReplaceAll(flag.key, "_", "-"), strings.ReplaceAll(flag.key, "-", "_")} {
		if target.get(other) != nil && patch.get(other) == nil {
			flag.key = other
		}
	}
}

func (m merger) mergeList(target, patch *node, s *shape, at path) {
	var added, deletions []*node

	for i, item := range patch.all() {
		switch {
		case isReplaceMarker(item) && i > 0:
			m.fail(codeDirective, item.position(), at, "$patch: replace must be the list's first item", "move it to the top")
		case isReplaceMarker(item):
		case isDeletion(item) && len(withoutDirective(item)) != 1:
			m.fail(codeDirective, item.position(), at, "$patch: delete in a list needs exactly one key to match", "write it as {name: old, $patch: delete}")
		case isDeletion(item):
			deletions = append(deletions, withoutDirective(item)[0])
		default:
			if fresh := m.resolve(item, s.child(""), at.at(i)); fresh != nil {
				added = append(added, fresh)
			}
		}
	}

	m.deleteItems(target, deletions, added, at)
	appendNew(target, added)
}

// deleteItems keeps the items that the same patch adds, so that the patch is idempotent.
func (m merger) deleteItems(list *node, deletions, added []*node, at path) {
	if len(deletions) == 0 {
		return
	}

	kept, matched := fingerprints(added), map[string]bool{}
	for _, match := range deletions {
		matched[match.key+match.fingerprint()] = false
	}

	list.index = nil
	list.children = slices.DeleteFunc(list.children, func(item *node) bool {
		selected := false

		for _, entry := range item.all() {
			id := entry.key + entry.fingerprint()
			if _, wanted := matched[id]; wanted && item.kind == kindMap {
				matched[id], selected = true, true
			}
		}

		return selected && kept[item.fingerprint()] == nil
	})

	for _, match := range deletions {
		if !matched[match.key+match.fingerprint()] {
			m.add(SeverityNote, codeNoEffect, match.position(), at, "no item has this "+quote(match.key)+", so none is deleted", "")
		}
	}
}

// appendNew skips items that the list already has. It keeps repeats within one patch, because they matter in a command
// line.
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
	return xslices.ToMap(items, func(item *node) (string, *node) { return item.fingerprint(), item })
}

func (m merger) checkDirective(n *node, at path) {
	if d := directive(n.value()); d != directiveDelete && d != directiveReplace {
		m.fail(codeDirective, n.position(), at, "unknown directive "+quote(n.text), "$patch is either delete or replace")
	}
}

func (m merger) deleteKey(target, patch *node, at path) {
	switch rest := withoutDirective(patch); {
	case len(rest) > 0:
		m.fail(codeDirective, rest[0].keyAt.position(), at, "$patch: delete removes the whole key, so "+quote(rest[0].key)+" beside it would be lost",
			"put {$patch: delete} under the key to remove, or use $patch: replace")
	case target == nil:
		m.add(SeverityNote, codeNoEffect, patch.position(), at, "there is nothing here to delete", "")
	default:
		target.remove()
	}
}
