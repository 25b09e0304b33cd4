package machineconfig

import (
	"slices"
	"strings"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/resources/k8s"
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
	// documentID is "Kind/name" in a document that was found by its kind, and empty in the main document.
	documentID string
}

func (s setting) child(key string) setting {
	return setting{s.get(key), s.keyPath.with(key), s.documentID}
}

// keys returns the key path for Config.Locate and Config.Origins.
func (s setting) keys() []string {
	if s.documentID == "" {
		return s.keyPath
	}

	return slices.Concat([]string{s.documentID}, s.keyPath[1:])
}

// spelled chooses between a key's name in the main document, and its name in a separate one.
func (s setting) spelled(main, separate string) string {
	if s.documentID == "" {
		return main
	}

	return separate
}

// each yields a valid list's items, or a valid map's entries.
func (s setting) each(yield func(setting) bool) {
	for i, child := range s.all() {
		if !s.invalid && !child.invalid && !yield(setting{child, s.keyPath.child(s.node, i), s.documentID}) {
			return
		}
	}
}

func (s setting) items() []setting { return slices.Collect(s.each) }

// mapOfEntries decodes a valid map's entries. It returns nil if there are none.
func mapOfEntries[V any](s setting, decode func(setting) V) (entries map[string]V) {
	for entry := range s.each {
		if entries == nil {
			entries = make(map[string]V, len(s.children()))
		}

		entries[entry.key] = decode(entry)
	}

	return entries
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
			visit(setting{document, rootPath(kind), document.key}, s)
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
		return setting{node: v.documents.get(keys[0] + "/"), keyPath: keys[:1]}, keys[1:]
	}

	if len(keys) > 0 && strings.Contains(keys[0], "/") {
		kind, _, _ := strings.Cut(keys[0], "/")

		return setting{v.documents.get(keys[0]), rootPath(kind), keys[0]}, keys[1:]
	}

	return setting{node: v.documents.get(mainDocument)}, keys
}

func (v view) at(dotted string) setting {
	s, rest := v.root(parsePath(dotted))

	return setting{s.get(rest...), slices.Concat(s.keyPath, rest), s.documentID}
}

// ofKind returns the valid documents of a kind.
func (v view) ofKind(kind string) []setting {
	var found []setting

	for _, document := range v.documents.all() {
		if document.get("kind").value() == kind && !document.invalid {
			found = append(found, setting{document, rootPath(kind), document.key})
		}
	}

	return found
}

// Origin is a position where a value was written.
type Origin struct {
	Position
	// Field is the key path as it was written there.
	Field string
	// Value is the value that was written there, including secrets.
	Value k8s.Document
	// Merged lists what later patches merged into a list or map, newest first. Value includes it.
	Merged []Origin
}

// Origins returns where the value at a key path was written, followed by the values that it overrode, newest first. It
// returns nil if the key is not set. The key path is that of the main document, or starts with "HostConfig" or with a
// document's "Kind/name". List indexes are decimal.
func (c *Config) Origins(keys ...string) []Origin {
	root, rest := c.tree.get().root(keys)
	if root.get(rest...) == nil {
		return nil
	}

	versions := history([]*node{root.node})
	for _, key := range rest {
		versions = history(xslices.Map(versions, func(parent *node) *node { return parent.entry(key) }))
	}

	originOf := func(n *node) Origin {
		return Origin{Position: n.position(), Field: n.pathOr(slices.Concat(root.keyPath, rest)).String(), Value: n.json()}
	}

	return xslices.Map(versions, func(version *node) Origin {
		origin := originOf(version)
		for patch := version.links().merged; patch != nil; patch = patch.links().merged {
			origin.Merged = append(origin.Merged, originOf(patch))
		}

		return origin
	})
}

// pathOr returns the key path that a value has in its KubeletConfiguration, or else the given one.
func (n *node) pathOr(merged path) path {
	if written := n.links().written; written != nil {
		return *written
	}

	return merged
}

func history(nodes []*node) []*node {
	var versions []*node

	for _, n := range nodes {
		for ; n != nil; n = n.links().previous {
			if n.kind != kindNull {
				versions = append(versions, n)
			}
		}
	}

	return versions
}

// Locate fills in a problem's Position and Field from a key path, which is given as for Origins. The Field is spelled
// as the user wrote it. If the key is not set, the Position is that of its nearest parent.
func (c *Config) Locate(problem Problem, keys ...string) Problem {
	root, rest := c.tree.get().root(keys)
	problem.Field, problem.Message, problem.Hint = slices.Concat(root.keyPath, rest).String(), maskText(problem.Message), maskText(problem.Hint)

	for n := len(rest); n >= 0 && len(keys) > 0; n-- {
		if found := root.get(rest[:n]...); found != nil {
			problem.Position = found.position()
			problem.Field = slices.Concat(found.pathOr(slices.Concat(root.keyPath, rest[:n])), rest[n:]).String()

			if isAboutKey(problem.Code) && found.keyAt.file != nil {
				problem.Position = found.keyAt.position()
			}

			// A host setting is one entry or document, which a patch may have changed in part.
			if found.links().merged != nil && (problem.Code == "host-setting" || problem.Code == "host-registry") {
				problem.Position = found.links().merged.position()
			}

			break
		}
	}

	return problem
}

// isAboutKey reports whether a problem with this code should point at the key instead of the value.
func isAboutKey(code string) bool {
	return slices.Contains([]string{codeUnknownKey, report.BadFlagName, report.DuplicateFlag, report.Removed, report.RestrictedLabel}, code)
}
