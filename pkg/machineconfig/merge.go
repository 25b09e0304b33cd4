package machineconfig

import (
	"cmp"
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"
)

// patcher applies layers to the config, one at a time.
type patcher struct {
	*reporter

	parser parser
	// documents is the config so far: a map from each document's identity to the document.
	documents *node
	// fields holds the key paths in all KubeletConfigurations, by position.
	fields map[Position]path
	// foreign lists the layers that belong to other tools.
	foreign []foreignFile
	// copies keeps resolve from sharing nodes with its input, which may then be a part of the config itself.
	copies bool
}

// mainDocument is the identity of the document that has no kind.
const mainDocument = "main"

func identify(document *node) string {
	if document.get("kind") == nil && document.get("apiVersion") == nil {
		return mainDocument
	}

	return document.get("kind").value() + "/" + document.get("name").value()
}

// apply merges one layer. The base is treated as a patch on an empty config.
func (p *patcher) apply(layer Layer, isBase bool) {
	documents, ok := p.parser.parse(layer)
	documents = p.skipKubeadmDocuments(documents)

	if file := recognize(layer, documents); file != nil {
		p.foreign = append(p.foreign, *file)
	}

	if ok {
		p.applyDocuments(documents, isBase)
	}
}

func (p *patcher) applyDocuments(documents []*node, isBase bool) {
	seen := map[string]*node{}

	for _, document := range documents {
		switch id := identify(document); {
		case document.kind == kindList && !isBase:
			p.applyJSONPatch(document)
		case document.kind != kindMap:
			p.fail(codeWrongType, document.position(), nil, "a document must be a map, not "+document.kind.String(),
				`start it with "machine:" or "kind:", and put a space after each colon`)
		case seen[id] != nil && (isBase || id != mainDocument):
			p.fail(codeDuplicate, document.position(), nil, "this file has the same document at "+seen[id].position().String(), "merge the two, or move one to a patch")
		case document.hasDirective(directiveDelete):
			p.deleteDocument(id, document)
		case isKubeletConfiguration(document):
			p.applyKubeletConfiguration(document)
		default:
			seen[id], document.key = document, id
			kind := document.get("kind").value()
			p.moveSettingsTo(document, kind)
			p.mergeChild(p.documents, document, documentShapes()[kind], rootPath(kind))
		}
	}
}

func (p *patcher) deleteDocument(id string, document *node) {
	document.key = id
	document.removeChildren(func(child *node) bool {
		return slices.Contains([]string{"apiVersion", "version", "kind", "name"}, child.key)
	})

	p.mergeChild(p.documents, document, nil, nil)
}

// rootPath returns the prefix of all key paths in a document of this kind.
func rootPath(kind string) path {
	if kind == "" {
		return nil
	}

	return path{kind}
}

// directive is the value of a $patch key.
type directive string

const (
	directiveDelete  directive = "delete"
	directiveReplace directive = "replace"
)

// isDirectiveKey also accepts $$patch, the escaped form that talhelper's users write.
func isDirectiveKey(key string) bool { return key == "$patch" || key == "$$patch" }

func (n *node) hasDirective(d directive) bool {
	return n.is(kindMap) && directive(cmp.Or(n.entry("$patch"), n.entry("$$patch")).value()) == d
}

func withoutDirective(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(n.children()), func(child *node) bool { return isDirectiveKey(child.key) })
}

// mergeChild applies one entry of a patch to a map.
func (p *patcher) mergeChild(parent, patch *node, s *shape, at path) {
	target := parent.get(patch.key)

	switch {
	case patch.kind == kindNull:
	case patch.hasDirective(directiveDelete):
		p.deleteKey(parent, patch, at)
	case target.is(patch.kind) && !patch.isScalar() && !replaces(patch, s):
		target = parent.own(patch.key)
		p.mergeInto(target, patch, s, at)
		patch.edit().merged, target.edit().merged = target.links().merged, patch
	default:
		if fresh := p.resolve(patch, s, at); fresh != nil {
			parent.put(fresh)
		}
	}
}

func replaces(patch *node, s *shape) bool {
	if patch.kind == kindList {
		return s != nil && (s.replaced || s.listsReplaced) && !slices.ContainsFunc(patch.children(), isDeletion) || isReplaceMarker(patch.get("0"))
	}

	return s != nil && s.replaced || patch.hasDirective(directiveReplace)
}

func isDeletion(item *node) bool { return item.hasDirective(directiveDelete) }

func isReplaceMarker(item *node) bool {
	return item.hasDirective(directiveReplace) && len(item.children()) == 1
}

// resolve returns a patch's data without nulls and directives. It returns nil if nothing else is there, because {} and
// [] are meaningful values and must not appear by accident. Values that need no change are shared with the patch.
func (p *patcher) resolve(patch *node, s *shape, at path) *node {
	if patch.isScalar() && !p.copies {
		return patch
	}

	fresh := patch.emptyCopy()

	switch p.mergeInto(fresh, patch, s, at); {
	case !p.copies && slices.Equal(fresh.children(), patch.children()):
		patch.shared = true

		return patch
	case len(fresh.children()) == 0 && len(patch.children()) > 0 && !replaces(patch, nil):
		return nil
	default:
		return fresh
	}
}

func (p *patcher) mergeInto(target, patch *node, s *shape, at path) {
	if patch.kind == kindList {
		p.mergeList(target, patch, s, at)

		return
	}

	for _, child := range patch.children() {
		switch {
		case isDirectiveKey(child.key):
			p.checkDirective(child, at)
		case child.kind == kindNull && s != nil && s.form == formObject && !s.open && s.child(child.key) == nil:
			p.add(SeverityWarning, codeUnknownKey, child.position(), at.with(child.key), "unknown key, with no value", "check its spelling, and the indentation below it")
		case child.kind == kindNull:
			p.checkEmptyKey(child, at, target.get(child.key) != nil)
		default:
			child = matchFlagSpelling(child, target, patch, s)
			p.mergeChild(target, child, s.child(child.key), at.with(child.key))
		}
	}
}

// matchFlagSpelling returns the flag, renamed to match an earlier layer that wrote "_" for "-", or the reverse.
func matchFlagSpelling(flag, target, patch *node, s *shape) *node {
	if item := s.child(""); item == nil || item.form != formArg || target.get(flag.key) != nil {
		return flag
	}

	for _, other := range []string{strings.ReplaceAll(flag.key, "_", "-"), strings.ReplaceAll(flag.key, "-", "_")} {
		if target.get(other) != nil && patch.get(other) == nil {
			if patch.links().index != nil {
				flag = flag.shallowCopy() // the keys of an indexed map must not change
			}

			flag.key = other
		}
	}

	return flag
}

func (p *patcher) mergeList(target, patch *node, s *shape, at path) {
	var added, deletions []*node

	p.checkEmptyItems(patch, at)

	for i, item := range patch.all() {
		switch {
		case isReplaceMarker(item) && i > 0:
			p.fail(codeDirective, item.position(), at, "$patch: replace must be the list's first item", "move it to the top")
		case isReplaceMarker(item):
		case isDeletion(item) && len(withoutDirective(item)) != 1:
			p.fail(codeDirective, item.position(), at, "$patch: delete in a list needs exactly one key to match", "write it as {name: old, $patch: delete}")
		case isDeletion(item):
			deletions = append(deletions, withoutDirective(item)[0])
		default:
			if fresh := p.resolve(item, s.child(""), at.at(i)); fresh != nil {
				added = append(added, fresh)
			}
		}
	}

	p.deleteItems(target, deletions, added, at)
	appendNew(target, added)
}

// deleteItems keeps the items that the same patch adds, so that the patch is idempotent.
func (p *patcher) deleteItems(list *node, deletions, added []*node, at path) {
	if len(deletions) == 0 {
		return
	}

	kept, matched := fingerprints(added), map[string]bool{}
	for _, match := range deletions {
		matched[match.key+match.fingerprint()] = false
	}

	list.edit().fingerprints = nil
	list.edit().children = slices.DeleteFunc(list.children(), func(item *node) bool {
		selected := false

		for _, entry := range item.all() {
			id := entry.key + entry.fingerprint()
			if _, wanted := matched[id]; wanted && item.kind == kindMap {
				matched[id], selected = true, true
			}
		}

		return selected && !kept[item.fingerprint()]
	})

	for _, match := range deletions {
		if !matched[match.key+match.fingerprint()] {
			p.add(SeverityNote, codeNoEffect, match.position(), at, "no item has this "+quote(match.key)+", so none is deleted", "")
		}
	}
}

// appendNew skips items that the list already has. It keeps repeats within one patch, because they matter in a command
// line.
func appendNew(list *node, items []*node) {
	l := list.edit()
	if len(l.children) == 0 {
		l.children, l.fingerprints = items, nil

		return
	}

	if l.fingerprints == nil {
		l.fingerprints = fingerprints(l.children)
	}

	items = slices.DeleteFunc(items, func(item *node) bool { return l.fingerprints[item.fingerprint()] })
	for _, item := range items {
		l.children = append(l.children, item)
		l.fingerprints[item.fingerprint()] = true
	}
}

func fingerprints(items []*node) map[string]bool {
	return xslices.ToMap(items, func(item *node) (string, bool) { return item.fingerprint(), true })
}

func (p *patcher) checkDirective(n *node, at path) {
	if d := directive(n.value()); d != directiveDelete && d != directiveReplace {
		p.fail(codeDirective, n.position(), at, "unknown directive "+quote(n.text), "$patch is either delete or replace")
	}
}

func (p *patcher) deleteKey(parent, patch *node, at path) {
	switch rest := withoutDirective(patch); {
	case len(rest) > 0:
		p.fail(codeDirective, rest[0].keyAt.position(), at, "$patch: delete removes the whole key, so "+quote(rest[0].key)+" beside it would be lost",
			"put {$patch: delete} under the key to remove, or use $patch: replace")
	case parent.get(patch.key) == nil:
		p.add(SeverityNote, codeNoEffect, patch.position(), at, "there is nothing here to delete", "")
	default:
		parent.remove(patch.key)
	}
}
