package machineconfig

import (
	"slices"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Origin is a position where a value was written.
type Origin struct {
	Position
	// Value is the value that was written there, including secrets.
	Value k8s.Document
	// Merged lists what later patches merged into a list or map, newest first. Value includes it.
	Merged []Origin
}

// Origins returns where the value at a key path was written, followed by the values that it overrode, newest first. It
// returns nil if the key is not set. The key path is that of the main document, or starts with "HostConfig". List
// indexes are decimal.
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
				children = append(children, parent.entry(key))
			}
		}

		versions = history(children)
	}

	origins := make([]Origin, len(versions))
	for i, version := range versions {
		origins[i] = originOf(version)

		for patch := version.merged; patch != nil; patch = patch.merged {
			origins[i].Merged = append(origins[i].Merged, originOf(patch))
		}
	}

	return origins
}

func originOf(n *node) Origin {
	return Origin{Position: n.position(), Value: toDocument(n.plainData())}
}

func history(nodes []*node) []*node {
	var versions []*node

	for _, n := range nodes {
		for ; n != nil; n = n.previous {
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
	root, rest := c.view.root(keys)
	problem.Field, problem.Message, problem.Hint = slices.Concat(root.keyPath, rest).String(), maskText(problem.Message), maskText(problem.Hint)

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

// isAboutKey reports whether a problem with this code should point at the key instead of the value.
func isAboutKey(code string) bool {
	return slices.Contains([]string{codeUnknownKey, report.BadFlagName, report.DuplicateFlag, report.Removed, report.RestrictedLabel}, code)
}
