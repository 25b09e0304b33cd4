package machineconfig

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/pkg/internal/report"
)

// Excerpts returns the source line of each problem, or "" if it has none. Unless showSecrets is set, each character of
// a secret is replaced by an asterisk, so that columns stay correct.
func (ps Problems) Excerpts(layers []Layer, showSecrets bool) []string {
	excerpts := make([]string, len(ps))

	for _, layer := range layers {
		// Most layers have no problem, and masking one parses it again.
		lines := sync.OnceValue(func() []string { return ps.linesOf(layer, showSecrets) })

		for i, problem := range ps {
			// An ignored host setting is not checked, so its line may have a secret under any key.
			ignored := func(p Problem) bool {
				return p.Code == codeHostIgnored && p.File == problem.File && p.Line == problem.Line
			}

			if problem.File == layer.Name && problem.Line > 0 && !slices.ContainsFunc(ps, ignored) && problem.Line <= len(lines()) {
				excerpts[i] = lines()[problem.Line-1]
			}
		}
	}

	return excerpts
}

// span is the source text from one key or scalar to the next.
type span struct {
	mark

	secret bool
}

// codeAndComment splits a line from the start of its last key or scalar. Only there does a quote begin a quoted string.
var codeAndComment = regexp.MustCompile(`^((?:"(?:[^"\\]|\\.)*"|(?:'[^']*')+)?.*?)(?:([ \t]#)(.*))?$`)

func (ps Problems) linesOf(layer Layer, showSecrets bool) []string {
	lines := strings.Split(toText(layer.Data), "\n")
	if showSecrets {
		return lines
	}

	documents, ok := (&parser{reporter: &reporter{}}).parse(layer)
	if !ok {
		return xslices.Map(lines, maskValues)
	}

	spans := spansOf(documents, ps.suspects())
	next, secret := 0, false

	for i, line := range lines {
		characters, last := []rune(line), 0

		for column, c := range characters {
			for ; next < len(spans) && cmp.Or(cmp.Compare(int(spans[next].line), i+1), cmp.Compare(int(spans[next].column), column+1)) <= 0; next++ {
				secret, last = spans[next].secret, column
			}

			if secret && !strings.ContainsRune(" \t,{}[]", c) {
				characters[column] = '*'
			}
		}

		// A comment may hold an earlier value of the secret.
		parts := codeAndComment.FindStringSubmatch(string(characters[last:]))
		lines[i] = maskFromFirstSecret(string(characters[:last])+parts[1]) + parts[2] + asterisks(parts[3])
	}

	return lines
}

// suspects holds problems by position.
type suspects map[Position][]Problem

func (ps Problems) suspects() suspects {
	all := suspects{}
	for _, problem := range ps {
		all[problem.Position] = append(all[problem.Position], problem)
	}

	delete(all, Position{}) // every value without a key would match it

	return all
}

// includes reports whether a problem at n's key or value suggests that n holds a secret, although
// its key path does not say so. An unknown key may be a misspelled secret key, and text in place of
// a map may be the secret that belongs inside the map.
func (s suspects) includes(n *node) bool {
	problems := s[n.keyAt.position()]
	if n.isScalar() {
		problems = slices.Concat(problems, s[n.position()])
	}

	return slices.ContainsFunc(problems, func(p Problem) bool {
		switch p.Code {
		case codeUnknownKey, codeJSONPatch, report.BadFlagName:
			return true
		case codeWrongType:
			return mayExpectMap(parsePath(p.Field))
		case codeBadValue:
			return unsafeToQuote(parsePath(p.Field), n.text)
		default:
			return false
		}
	})
}

// spansOf lists a layer's spans in order. An anchored value has one span for each use. The secret ones sort last, so
// that they take precedence.
func spansOf(documents []*node, suspect suspects) []span {
	var (
		spans []span
		visit func(n *node, at path, unknown bool)
	)

	visit = func(n *node, at path, unknown bool) {
		unknown = unknown || suspect.includes(n)
		spans = append(spans, span{mark: n.keyAt})

		if n.isScalar() {
			spans = append(spans, span{n.at, unknown && mayBeSecret(n) || maskedText(n, at) != n.text})
		}

		for _, child := range n.children() {
			visit(child, at.with(child.key), unknown)
		}
	}

	for _, document := range documents {
		if document.kind != kindList {
			visit(document, nil, document.kind == kindText)

			continue
		}

		for _, operation := range document.children() {
			visitOperation(operation, suspect, visit)
		}
	}

	slices.SortFunc(spans, func(a, b span) int {
		rank := map[bool]int{true: 1}

		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.column, b.column), rank[a.secret]-rank[b.secret])
	})

	return spans
}

// visitOperation masks an RFC 6902 operation's value according to its path. Unknown members are suspect.
func visitOperation(operation *node, suspect suspects, visit func(n *node, at path, unknown bool)) {
	pointer := operation.get("path")

	for _, member := range operation.children() {
		switch {
		case member.key == "value" && pointer != nil:
			visit(member, strings.Split(pointer.value(), "/"), suspect.includes(pointer))
		case slices.Contains([]string{"op", "path", "from"}, member.key):
			visit(&node{keyAt: member.keyAt}, nil, false)
		default:
			visit(member, nil, true)
		}
	}

	if operation.isScalar() {
		visit(operation, nil, true)
	}
}

// mayBeSecret is false for short numbers and booleans, as in "MaxPods: 50".
func mayBeSecret(n *node) bool { return n.kind == kindText || len(n.text) > 5 }

// yamlWord matches the text between spaces and punctuation. It includes the end of a key in double quotes.
var yamlWord = regexp.MustCompile(`[^\s\v\x{85}\p{Z},{}\[\]"']+(?:":)?`)

// maskValues masks a line of a file that could not be parsed. It keeps only keys and punctuation.
func maskValues(line string) string {
	inSecret := false

	return maskFromFirstSecret(yamlWord.ReplaceAllStringFunc(line, func(word string) string {
		key, isKey := strings.CutSuffix(word, ":")

		switch {
		case isKey && !inSecret:
			inSecret = isSecret(path{strings.TrimRight(key, `":`)})
		case word != "-":
			return asterisks(word)
		}

		return word
	}))
}

// maskFromFirstSecret overwrites a line from the first place that maskText would change, and keeps its length.
func maskFromFirstSecret(line string) string {
	masked, same := maskText(line), 0
	for same < min(len(line), len(masked)) && line[same] == masked[same] {
		same++
	}

	return line[:same] + asterisks(line[same:])
}

func asterisks(text string) string { return strings.Repeat("*", len([]rune(text))) }
