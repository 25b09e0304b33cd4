package machineconfig

import (
	"slices"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/resources/k8s"
)

// settings is one view of all documents: each setting under its path in the main document,
// however it was spelt, and the HostConfig under its kind.
type settings struct {
	documents *node
	// aliased holds the settings that were given in a document of their own, by dotted main path.
	aliased map[string]setting
}

// setting is a value and the path that its author gave it.
type setting struct {
	*node

	spelt path
}

func (s setting) child(key string) setting { return setting{s.get(key), s.spelt.with(key)} }

// items returns a valid list's items, or a valid map's entries.
func (s setting) items() []setting {
	var items []setting

	for i, child := range s.all() {
		switch {
		case s.invalid || child.invalid:
		case s.kind == kindList:
			items = append(items, setting{child, s.spelt.at(i)})
		default:
			items = append(items, setting{child, s.spelt.with(child.key)})
		}
	}

	return items
}

func (r *reporter) unify(documents *node) settings {
	view := settings{documents, map[string]setting{}}

	var visit func(given setting, s *shape)

	visit = func(given setting, s *shape) {
		if s.alias == "" {
			for _, field := range s.fields {
				visit(given.child(field.key), field)
			}

			return
		}

		switch other := view.at(s.alias); {
		case given.isEmpty():
		case other.isEmpty():
			view.aliased[s.alias] = given
		default:
			r.twoSpellings(given, other)
		}
	}

	for _, document := range documents.all() {
		kind := document.get("kind").value()
		if s := documentShapes()[kind]; kind != "" && s != nil && !document.invalid {
			visit(setting{document, rootPath(kind)}, s)
		}
	}

	return view
}

func (r *reporter) twoSpellings(given, other setting) {
	r.fail(codeTwoSpellings, given.position(), given.spelt,
		"the same setting is also given as "+other.spelt.String()+" at "+other.position().String(),
		"keep one of the two; a patch removes the other with {$patch: delete}")
}

// root returns the value that a key path starts from, and the rest of the path.
func (v settings) root(keys path) (setting, path) {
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

func (v settings) at(dotted string) setting {
	s, rest := v.root(parsePath(dotted))

	return setting{s.get(rest...), slices.Concat(s.spelt, rest)}
}

// ofKind returns the valid documents of a kind.
func (v settings) ofKind(kind string) []setting {
	var found []setting

	for _, document := range v.documents.all() {
		if document.get("kind").value() == kind && !document.invalid {
			found = append(found, setting{document, rootPath(kind)})
		}
	}

	return found
}

// Origin is a place where a value was written.
type Origin struct {
	Position
	// Value is what was written there, secrets included.
	Value k8s.Document
	// Merged lists what later patches merged into a list or map, newest first. Value includes it.
	Merged []Origin
}

// Origins returns where the value at a key path was written, followed by the values that it
// overrode, newest first. The path is in the main document's spelling, or starts with
// "HostConfig"; list indexes are decimal. There are none if the key is not set.
func (c *Config) Origins(keys ...string) []Origin {
	root, rest := c.view.root(keys)
	if root.get(rest...) == nil {
		return nil
	}

	versions := history([]*node{root.node})

	for _, key := range rest {
		var children []*node

		for _, parent := range versions {
			if parent.is(kindList) {
				children = append(children, parent.get(key))
			} else {
				children = append(children, parent.slot(key))
			}
		}

		versions = history(children)
	}

	origins := make([]Origin, len(versions))
	for i, version := range versions {
		origins[i] = version.origin()

		for patch := version.merged; patch != nil; patch = patch.merged {
			origins[i].Merged = append(origins[i].Merged, patch.origin())
		}
	}

	return origins
}

func (n *node) origin() Origin {
	return Origin{Position: n.position(), Value: toDocument(n.plainData())}
}

func history(nodes []*node) []*node {
	var versions []*node

	for _, n := range nodes {
		for ; n != nil; n = n.overrode {
			if n.kind != kindNull {
				versions = append(versions, n)
			}
		}
	}

	return versions
}

// Locate places a problem at a key path, given as for Origins: it fills in the Position and
// the Field as its author spelt it. If the key is not set, the position is its nearest parent's.
func (c *Config) Locate(problem Problem, keys ...string) Problem {
	root, rest := c.view.root(keys)
	problem.Field, problem.Message, problem.Hint = slices.Concat(root.spelt, rest).String(), maskText(problem.Message), maskText(problem.Hint)

	for n := len(rest); n >= 0 && len(keys) > 0; n-- {
		if found := root.get(rest[:n]...); found != nil {
			problem.Position = found.position()

			if isAboutKey(problem.Code) && found.keyAt.file != nil {
				problem.Position = found.keyAt.position()
			}

			break
		}
	}

	return problem
}

// isAboutKey is true of the codes, the kubelet package's too, whose fault is in a key and not its value.
func isAboutKey(code string) bool {
	return slices.Contains([]string{codeUnknownKey, report.BadFlagName, report.DuplicateFlag, report.Removed, report.RestrictedLabel}, code)
}
