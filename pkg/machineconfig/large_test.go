package machineconfig

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"
)

// anyValue generates data whose strings look like YAML's own syntax.
func anyValue(depth int) *rapid.Generator[any] {
	text := rapid.SampledFrom([]string{
		"x", "a", "b", "key", "é€", "", " a", "1", "yes", "a, b", "a: b", "[", "}", "# c", "- a", "it's", `"`, "&a", "*a", "---", "<&>",
		"a: 1\nb: 2\nc: 3\nd: 4\n", "- a\n- b\n\n- c\n- d\n\n", "one\n  two", strings.Repeat("long", 40),
	})
	scalar := rapid.OneOf(text.AsAny(), rapid.IntRange(0, 99).AsAny(), rapid.Bool().AsAny())

	if depth == 0 {
		return scalar
	}

	inner := anyValue(depth - 1)

	return rapid.OneOf(rapid.MapOfN(text, inner, 0, 5).AsAny(), rapid.SliceOfN(inner, 0, 5).AsAny(), scalar)
}

// anyText writes data in one of several layouts, and may then damage it.
func anyText(t *rapid.T) string {
	value := map[string]any{"first": anyValue(3).Draw(t, "first"), "second": anyValue(2).Draw(t, "second"), "third": 3}

	block, _ := yaml.Dump(value, yaml.WithCompactSeqIndent(rapid.Bool().Draw(t, "compact")), yaml.WithLineWidth(rapid.IntRange(10, 80).Draw(t, "width")))
	oneLine, _ := json.Marshal(value)
	indented, _ := json.MarshalIndent(value, " ", " ")
	text := rapid.SampledFrom([]string{string(block), string(block), string(oneLine), "a:\n  b: " + string(indented)}).Draw(t, "layout")

	for range rapid.IntRange(0, 3).Draw(t, "edits") {
		runes := []rune(text)
		at := rapid.IntRange(0, len(runes)).Draw(t, "at")
		text = string(runes[:at]) + rapid.SampledFrom([]string{
			"\n", " ", ",", "'", `"`, " # a, b\n", "\n---\n", " &a ", "\nz: *a\n", "\n<<: {a: 1}\n", "\n? ", "- ", ": ", " |\n", "]", "{", "\nx: x\n", "! ",
		}).Draw(t, "insert") + string(runes[at:])
	}

	return text
}

func newParser(text string) *parser {
	p := &parser{reporter: &reporter{}, file: new("file"), lines: func() []string { return strings.Split(text, "\n") }}
	p.bareTags = p.findBareTags(text)

	return p
}

func outline(n *node) string {
	return fmt.Sprintf("%q@%v=%v,%v,%q@%v%v", n.key, n.keyAt.position(), n.kind, n.plain, n.text, n.at.position(), xslices.Map(n.children(), outline))
}

func TestPiecesGiveTheSameTreeAsTheWholeFile(t *testing.T) {
	accepted, isFlow := 0, func(p piece) bool { return isOneOf(p.open, "[{") }

	rapid.Check(t, func(t *rapid.T) {
		text, size := anyText(t), rapid.IntRange(16, 60).Draw(t, "size")
		whole, inPieces := newParser(text), newParser(text)
		want, _ := whole.parseStream(text)

		got, ok := inPieces.parseInPieces(text, size)
		if !ok {
			require.Empty(t, inPieces.problems)
			require.Zero(t, inPieces.total)

			return
		}

		if err := whole.problems.Err(); err != nil && slices.ContainsFunc(split(text, size), isFlow) && strings.Contains(err.Error(), "mapping values are not allowed") {
			return // a piece in brackets does not know the indentation around it
		}

		accepted++

		require.Equal(t, xslices.Map(want, outline), xslices.Map(got, outline), text)
		require.Equal(t, whole.problems, inPieces.problems)
		require.Equal(t, whole.total.nodes, inPieces.total.nodes)
	})

	assert.Greater(t, accepted, 100)
}

func TestAListIsNotMistakenForAMap(t *testing.T) {
	// The scanner misses the bracket after the anchor, and takes the rest of the list for entries of the map.
	text := "{a: [&a {}, [an item, and another], last]}"

	_, ok := newParser(text).parseInPieces(text, 16)
	assert.False(t, ok)
}

func TestBatchesGiveTheSameTextAsTheLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := anyText(t) + "\n---\n" + anyText(t)

		documents, _ := newParser(text).parseStream(text)
		if len(documents) == 0 {
			return
		}

		want, err := yaml.Dump(xslices.Map(documents, toYAML), yaml.WithAllDocuments(), yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
		require.NoError(t, err)

		got, err := emitInBatches(documents, rapid.IntRange(1, 12).Draw(t, "size"))
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	})
}

func TestJSONIsThatOfTheSameData(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := map[string]any{"z": anyValue(3).Draw(t, "value"), "a": 1.5}
		text, _ := yaml.Dump(value)

		documents, _ := newParser(string(text)).parseStream(string(text))
		require.Equal(t, toDocument(value), documents[0].json())
	})
}

func numbered(format string, count int) string {
	var text []byte
	for i := range count {
		text = fmt.Appendf(text, format, i)
	}

	return string(text)
}

func TestLargeFilesAreSplit(t *testing.T) {
	for name, text := range map[string]string{
		"map":                 "a: &a 1\nb: *a\nc:\n" + numbered("  key%d: value # comment\n", 9000),
		"list":                "a:\n" + numbered("- name: n%d\n  text: |\n    line\n", 9000),
		"JSON":                `{"a":{` + numbered(`"key%d":"a, b",`, 9000) + `"z":1}}`,
		"flow list, in lines": "a: [\n" + numbered("  item%d,\n", 19000) + "]\n",
	} {
		p := newParser(text)
		assert.Less(t, len(strings.Join(strings.Fields(p.setAside(text, split(text, pieceSize))), "")), pieceSize, name)

		_, ok := newParser(text).parseInPieces(text, pieceSize)
		assert.True(t, ok, name)
	}
}

func TestAPatchSharesItsValuesAndStaysAsWritten(t *testing.T) {
	config, problems := Load(
		Layer{Name: "base", Data: []byte("machine: {env: {}}")},
		Layer{Name: "first", Data: []byte("machine: {env: {map: {a: 1}, list: [{b: 1}], other: {c: 1}}}")},
		Layer{Name: "second", Data: []byte("machine: {env: {map: {a: 2}}}")},
		Layer{Name: "third", Data: []byte("[{op: add, path: /machine/env/list/0/b, value: 2}]")},
	)
	require.NoError(t, problems.Err())

	origin := config.Origins("machine", "env")[0]
	assert.JSONEq(t, `{"map": {"a": 2}, "list": [{"b": 2}], "other": {"c": 1}}`, string(origin.Value))
	assert.JSONEq(t, `{"map": {"a": 1}, "list": [{"b": 1}], "other": {"c": 1}}`, string(origin.Merged[1].Value))

	env := config.tree.get().at("machine.env")
	assert.Same(t, env.get("other"), env.links().merged.links().merged.get("other"))
}

func TestAReleasedConfigFreesItsTreeAndStillAnswers(t *testing.T) {
	config, problems := Load(Layer{Name: "base", Data: []byte("machine:\n  env:\n" + numbered("    key%d: value\n", 6000))}, Layer{Name: "patch", Data: []byte("machine: {env: {key7: new}}")})
	require.NoError(t, problems.Err())

	answers := func() []any {
		text, err := config.YAML()
		require.NoError(t, err)

		return []any{text, config.Origins("machine", "env", "key7"), config.Locate(Problem{}, "machine", "env", "key5999")}
	}
	want := answers()

	config.Release()

	for range 2 {
		value := weak.Make(config.tree.get().at("machine.env.key9").node)

		runtime.GC()
		assert.Nil(t, value.Value())
		assert.Equal(t, want, answers())
	}
}

func TestAMergedConfigMayBeLargerThanAFile(t *testing.T) {
	half := func(key string) Layer {
		return Layer{Data: []byte("machine: {env: {" + key + ": " + strings.Repeat("a", maxFileSize/2) + "}}")}
	}

	config, problems := Load(half("first"), half("second"))
	require.NoError(t, problems.Err())

	text, err := config.YAML()
	require.NoError(t, err)
	require.Greater(t, len(text), maxFileSize)

	merged, problems := LoadMerged(string(text))
	require.NoError(t, problems.Err())
	assert.NotNil(t, merged.Origins("machine", "env", "second"))
}

func TestAMergedConfigHasTheProblemsOfTheSameFile(t *testing.T) {
	const text = "machine: {env: {a: b}}\n---\n{apiVersion: v1alpha1, kind: Other, a: b}\n"

	_, want := Load(Layer{Name: "machineconfig", Data: []byte(text)})
	require.Len(t, want, 2)

	_, got := LoadMerged(text)
	assert.Equal(t, want, got)
}

func TestATemplateIsNotSplit(t *testing.T) {
	documents, problems := Layer{Data: []byte("a: {{b}: " + strings.Repeat("c", pieceSize) + ",}")}.Documents()
	require.Empty(t, problems)
	assert.JSONEq(t, `{"a": "{{ b }}"}`, string(documents[0]))
}

func TestRenamingAFlagLeavesTheIndexValid(t *testing.T) {
	const head = "machine:\n kubelet:\n  extraArgs:\n"

	for range 200 { // each index has a random seed
		config, problems := Load(Layer{Data: []byte(head + "   a-b-c: 1")}, Layer{Data: []byte(head + numbered("   f%d: 1\n", 9) + "   a_b_c: 2\n   a_b-c: 3")})
		require.NoError(t, problems.Err())
		require.Equal(t, []string{"3"}, config.Kubelet.ExtraArgs["a-b-c"])
	}
}
