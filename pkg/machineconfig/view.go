package machineconfig

import (
	"slices"
	"strings"
)

// view combines all documents. It finds each setting by its path in the main document, even if another document sets
// it. HostConfig settings are under "HostConfig".
type view struct {
	documents *node
	// aliased holds the settings that come from other documents, by their dotted path in the main document.
	aliased map[string]setting
}

// setting is a value with the key path that the user wrote.
type setting struct {
	*node

	keyPath path
}

func (s setting) child(key string) setting { return setting{s.get(key), s.keyPath.with(key)} }

// items returns a valid list's items, or a valid map's entries.
func (s setting) items() []setting {
	var items []setting

	for i, child := range s.all() {
		switch {
		case s.invalid || child.invalid:
		case s.kind == kindList:
			items = append(items, setting{child, s.keyPath.at(i)})
		default:
			items = append(items, setting{child, s.keyPath.with(child.key)})
		}
	}

	return items
}

func newView(r *reporter, documents *node) view {
	v := view{documents, map[string]setting{}}

	var visit func(given setting, s *shape)

	visit = func(given setting, s *shape) {
		if s.alias == "" {
			for _, field := range s.fields {
				visit(given.child(field.key), field)
			}

			return
		}

		switch other := v.at(s.alias); {
		case given.isEmpty():
		case other.isEmpty():
			v.aliased[s.alias] = given
		default:
			reportTwoSpellings(r, given, other)
		}
	}

	for _, document := range documents.all() {
		kind := document.get("kind").value()
		if s := documentShapes()[kind]; kind != "" && s != nil && !document.invalid {
			visit(setting{document, rootPath(kind)}, s)
		}
	}

	return v
}

func reportTwoSpellings(r *reporter, given, other setting) {
	r.fail(codeTwoSpellings, given.position(), given.keyPath,
		"the same setting is also given as "+other.keyPath.String()+" at "+other.position().String(),
		"keep one of the two; a patch removes the other with {$patch: delete}")
}

// root returns the value that a key path starts from, and the rest of the path.
func (v view) root(keys path) (setting, path) {
	for n := 0; n < len(keys) && len(v.aliased) > 0; n++ {
		if given, ok := v.aliased[strings.Join(keys[:n+1], ".")]; ok {
			return given, keys[n+1:]
		}
	}

	if len(keys) > 0 && documentShapes()[keys[0]] != nil {
		return setting{v.documents.get(keys[0] + "/"), keys[:1]}, keys[1:]
	}

	return setting{node: v.documents.get(mainDocument)}, keys
}

func (v view) at(dotted string) setting {
	s, rest := v.root(parsePath(dotted))

	return setting{s.get(rest...), slices.Concat(s.keyPath, rest)}
}

// ofKind returns the valid documents of a kind.
func (v view) ofKind(kind string) []setting {
	var found []setting

	for _, document := range v.documents.all() {
		if document.get("kind").value() == kind && !document.invalid {
			found = append(found, setting{document, rootPath(kind)})
		}
	}

	return found
}
