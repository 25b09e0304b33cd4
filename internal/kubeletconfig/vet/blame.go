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

// suspects keeps the user's setting that a verdict has the most words of.
type suspects struct {
	verdict string
	path    []string
	score   int
}

// blame returns the key that a verdict is about, or machine.kubelet if that cannot be told.
// Of several errors in one verdict, any may be the one chosen.
func blame(verdict string, config k8s.KubeletConfigSpec) []string {
	s := suspects{verdict: verdict, path: kubeletPath()}

	// A named flag beats the field that is named beside it, just as it does in the kubelet.
	const flagWeight = 100

	for _, key := range slices.Sorted(maps.Keys(config.ExtraArgs)) {
		score := s.word(flagName(key)) + s.values(config.ExtraArgs[key].Values...)
		if s.word("--"+flagName(key)) > 0 {
			score += flagWeight
		}

		s.consider(score, kubeletPath("extraArgs", key))
	}

	var tree any
	if config.ExtraConfig.Decode(&tree) == nil {
		s.walk(tree, kubeletPath("extraConfig"), 0)
	}

	for _, key := range slices.Sorted(maps.Keys(config.NodeLabels)) {
		s.consider(s.word(key)+s.values(config.NodeLabels[key]), []string{"machine", "nodeLabels", key})
	}

	for _, taint := range config.NodeTaints {
		s.consider(s.word(taint.Key), []string{"machine", "nodeTaints", taint.Key})
	}

	return s.path
}

func (s *suspects) consider(score int, path []string) {
	if score > s.score {
		s.score, s.path = score, path
	}
}

// walk adds up the keys on the way down, so that the deepest key named wins.
func (s *suspects) walk(value any, path []string, score int) {
	s.consider(score, path)

	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			s.walk(value[key], append(slices.Clone(path), key), score+max(s.word(key), s.word("--"+kebab(key))))
		}
	case []any:
		for i, item := range value {
			s.walk(item, append(slices.Clone(path), strconv.Itoa(i)), score)
		}
	default:
		s.consider(score+s.values(fmt.Sprint(value)), path)
	}
}

// values scores the parts of values that the verdict repeats. Short ones could be chance,
// and count only in quotes.
func (s *suspects) values(values ...string) (score int) {
	const telling = 6

	for part := range strings.FieldsFuncSeq(strings.Join(values, ","), func(r rune) bool { return strings.ContainsRune(",=<:;", r) }) {
		if len(part) >= telling || strings.Contains(s.verdict, `"`+part+`"`) || strings.Contains(s.verdict, "'"+part+"'") {
			score += s.word(part)
		}
	}

	return score
}

// word returns the length of text if the verdict has it as a whole word, in any case.
func (s *suspects) word(text string) int {
	pattern, err := regexp.Compile(`(?i)(^|[^\w-])` + regexp.QuoteMeta(text) + `($|[^\w-])`)
	if err != nil || !pattern.MatchString(s.verdict) {
		return 0
	}

	return len(text)
}

// kebab turns a field's name into that of its likely flag, which some errors give instead.
func kebab(field string) string {
	return regexp.MustCompile(`([a-z])([A-Z])`).ReplaceAllString(field, "$1-$2")
}
