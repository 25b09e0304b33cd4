package vet

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/resources/k8s"
)

// matcher scores settings by how much of them appears in an error message, and keeps the best.
type matcher struct {
	message string
	path    []string
	score   int
}

// locate returns the machine config key that a kubelet's error is about, or machine.kubelet if none
// matches. If the message has several errors, the key can belong to any of them.
func locate(message string, config k8s.KubeletConfigSpec) []string {
	m := matcher{message: message, path: kubeletPath()}

	// If the message names both a flag and its field, prefer the flag: it overrides the field.
	const flagWeight = 100

	for _, key := range slices.Sorted(maps.Keys(config.ExtraArgs)) {
		score := m.word(flagName(key)) + m.values(config.ExtraArgs[key].Values...)
		if m.word("--"+flagName(key)) > 0 {
			score += flagWeight
		}

		m.consider(score, kubeletPath("extraArgs", key))
	}

	var tree any
	if config.ExtraConfig.Decode(&tree) == nil {
		m.walk(tree, kubeletPath("extraConfig"), 0)
	}

	for _, key := range slices.Sorted(maps.Keys(config.NodeLabels)) {
		m.consider(m.word(key)+m.values(config.NodeLabels[key]), []string{"machine", "nodeLabels", key})
	}

	for _, taint := range config.NodeTaints {
		m.consider(m.word(taint.Key), []string{"machine", "nodeTaints", taint.Key})
	}

	return m.path
}

func (m *matcher) consider(score int, path []string) {
	if score > m.score {
		m.score, m.path = score, path
	}
}

// walk sums the scores of the keys along a path, so that the deepest matching key wins.
func (m *matcher) walk(value any, path []string, score int) {
	m.consider(score, path)

	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			m.walk(value[key], append(slices.Clone(path), key), score+max(m.word(key), m.word("--"+kebab(key))))
		}
	case []any:
		for i, item := range value {
			m.walk(item, append(slices.Clone(path), strconv.Itoa(i)), score)
		}
	default:
		m.consider(score+m.values(fmt.Sprint(value)), path)
	}
}

// values scores the parts of values that the message repeats. Short parts could match by chance,
// so they count only in quotes.
func (m *matcher) values(values ...string) (score int) {
	const minUnquoted = 6

	for part := range strings.FieldsFuncSeq(strings.Join(values, ","), func(r rune) bool { return strings.ContainsRune(",=<:;", r) }) {
		if len(part) >= minUnquoted || strings.Contains(m.message, `"`+part+`"`) || strings.Contains(m.message, "'"+part+"'") {
			score += m.word(part)
		}
	}

	return score
}

// word returns the length of text if the message contains it as a whole word, ignoring case, or else 0.
func (m *matcher) word(text string) int {
	pattern, err := regexp.Compile(`(?i)(^|[^\w-])` + regexp.QuoteMeta(text) + `($|[^\w-])`)
	if err != nil || !pattern.MatchString(m.message) {
		return 0
	}

	return len(text)
}

// kebab turns a field's name into that of its likely flag, which some errors give instead.
func kebab(field string) string {
	return regexp.MustCompile(`([a-z])([A-Z])`).ReplaceAllString(field, "$1-$2")
}
