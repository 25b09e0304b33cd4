package machineconfig

import (
	"errors"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// parser turns layers into trees. The size limits apply to all layers together.
type parser struct {
	*reporter

	// total is the size of all layers so far. Its bytes count only the text that aliases and copies repeat.
	total treeSize
	file  *string
	// lines splits the text at the first call, because most files never need it.
	lines    func() []string
	bareTags map[mark]bool
	// decoded caches the characters of one line, because a line may be as long as the whole file.
	decoded     []rune
	decodedLine int
	// anchored caches the size of each anchored value, so that measuring never expands an alias.
	anchored map[*yaml.Node]treeSize
	// pieces holds the parts of a large file that are still to be parsed, by the position of their placeholders.
	pieces map[mark]piece
	// expanded holds the placeholders whose pieces have been parsed.
	expanded map[*yaml.Node]bool
	// badPiece is set if a piece cannot be parsed on its own.
	badPiece bool
}

// parse returns a layer's non-empty documents, and false if it reported an error.
func (p *parser) parse(layer Layer) ([]*node, bool) {
	if len(layer.Data) > maxFileSize {
		p.fail(codeLimit, Position{File: layer.Name}, nil, "the file is over the limit of 4 MiB", "split it into patches")

		return nil, false
	}

	text := toText(layer.Data)
	if !checkCharacters(p.reporter, layer.Name, text) {
		return nil, false
	}

	return p.parseText(layer.Name, text)
}

func (p *parser) parseText(name, text string) ([]*node, bool) {
	if !p.checkNodeEstimate(name, text) {
		return nil, false
	}

	p.file, p.lines = &name, sync.OnceValue(func() []string { return strings.Split(text, "\n") })
	p.bareTags, p.decodedLine = p.findBareTags(text), 0
	errorsBefore, adapted := p.errors, adaptForParser(text)

	documents, ok := p.parseInPieces(adapted, pieceSize)
	if !ok {
		documents, _ = p.parseStream(adapted)
	}

	return documents, p.errors == errorsBefore
}

// parseStream returns false if it did not reach the end of the text.
func (p *parser) parseStream(text string) ([]*node, bool) {
	p.anchored = map[*yaml.Node]treeSize{}
	decoder := yaml.NewDecoder(strings.NewReader(text))

	var documents []*node

	for {
		var document yaml.Node

		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, true
		} else if err != nil {
			p.syntaxError(err)

			return nil, false
		}

		if !p.checkLimits(document.Content[0]) {
			return nil, false
		}

		if root := p.convert(document.Content[0]); root.kind != kindNull {
			documents = append(documents, root)
		}
	}
}

func (p *parser) mark(y *yaml.Node) mark { return mark{p.file, int32(y.Line), int32(y.Column)} }

func dealias(y *yaml.Node) *yaml.Node {
	if y.Kind == yaml.AliasNode {
		return y.Alias
	}

	return y
}

func (p *parser) convert(y *yaml.Node) *node {
	y = dealias(y)
	n := &node{at: p.mark(y)}

	switch {
	case p.hasUnsupportedTag(y):
		p.fail(codeSyntax, n.position(), nil, `a value that starts with "!" is a YAML tag, and none is supported`, `put the value in quotes, as in "!10.0.0.0/8"`)
	case isBareTemplate(y):
		n.kind, n.text = kindText, "{{ "+y.Content[0].Content[0].Value+" }}"
	case y.Kind == yaml.MappingNode:
		n.kind = kindMap
		p.convertEntries(y, n)
	case y.Kind == yaml.SequenceNode:
		n.kind = kindList
		for item := range p.entries(y) {
			n.edit().children = append(n.children(), p.convert(item[0]))
		}
	default:
		n.kind, n.text, n.plain = scalarKind(y), y.Value, y.Style == 0
	}

	return n
}

func scalarKind(y *yaml.Node) kind {
	// A tag cannot make "maybe" a boolean.
	if y.Style&yaml.TaggedStyle != 0 && y.ShortTag() != "!!str" {
		y = &yaml.Node{Kind: yaml.ScalarNode, Value: y.Value}
	}

	switch y.ShortTag() {
	case "!!null":
		return kindNull
	case "!!int", "!!float":
		return kindNumber
	case "!!bool":
		return kindBool
	default:
		return kindText
	}
}

// hasUnsupportedTag detects "!10.0.0.0/8" and "! 10.0.0.0/8" written without quotes. YAML reads the first as an empty
// value, and the second as the subnet without its "!".
func (p *parser) hasUnsupportedTag(y *yaml.Node) bool {
	return p.bareTags[p.mark(y)] || y.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(y.ShortTag(), "!!")
}

// findBareTags searches the source text, because the parser drops a lone "!".
func (p *parser) findBareTags(text string) map[mark]bool {
	if !strings.Contains(text, "!") {
		return nil
	}

	found := map[mark]bool{}

	for i, line := range p.lines() {
		column := 1

		for part := range strings.SplitAfterSeq(strings.ReplaceAll(line, "\t", " ")+" ", "! ") {
			if column += utf8.RuneCountInString(part); strings.HasSuffix(part, "! ") {
				found[mark{p.file, int32(i + 1), int32(column - len("! "))}] = true
			}
		}
	}

	return found
}

// isBareTemplate recognizes {{ x }} without quotes, which YAML reads as a map whose key is a map.
func isBareTemplate(y *yaml.Node) bool {
	return y.Kind == yaml.MappingNode && y.Style&yaml.FlowStyle != 0 && len(y.Content) == 2 &&
		y.Content[0].Kind == yaml.MappingNode && len(y.Content[0].Content) > 0
}

func (p *parser) convertEntries(y *yaml.Node, n *node) {
	var merged []*node

	for entry := range p.entries(y) {
		key, value := dealias(entry[0]), p.convert(entry[1])
		value.key, value.keyAt = key.Value, p.mark(entry[0])

		switch first := n.entry(value.key); {
		case key.Kind != yaml.ScalarNode:
			p.fail(codeSyntax, value.keyAt.position(), nil, "a key must be text", "if this is a template, render it first")
		case key.ShortTag() == "!!merge" && value.kind == kindList:
			merged = append(merged, value.children()...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case value.kind == kindNull && value.text == "" && !p.followsColon(entry[1]):
			// YAML reads {maxPods:50}, and the 1 of {cpus: 0,1}, as keys with no value, which would change nothing.
			p.fail(codeSyntax, value.keyAt.position(), nil, "this is read as one key with no value", `write "key: value", with a space after the colon, and quote a value that holds a comma`)
		case first != nil:
			p.fail(codeDuplicate, value.keyAt.position(), nil, "duplicate key "+quote(value.key)+", first at "+first.keyAt.position().String(), "keep one, or put both contents under one")
		default:
			n.put(value)
		}
	}

	p.applyMergeKeys(merged, n)
}

// followsColon distinguishes {a: } from {a}. The parser puts the empty value of the first at its colon.
func (p *parser) followsColon(y *yaml.Node) bool {
	if y.Kind != yaml.ScalarNode || y.Anchor != "" || y.Style != 0 || y.Line < 1 || y.Line > len(p.lines()) {
		return true
	}

	if p.decodedLine != y.Line {
		p.decodedLine, p.decoded = y.Line, []rune(p.lines()[y.Line-1])
	}

	before := p.decoded[:min(y.Column, len(p.decoded))]
	for len(before) > 0 && strings.ContainsRune(" \t,}", before[len(before)-1]) {
		before = before[:len(before)-1]
	}

	return len(before) == 0 || before[len(before)-1] == ':'
}

// applyMergeKeys applies "<<". The map's own keys take precedence, then those of earlier sources.
func (p *parser) applyMergeKeys(sources []*node, n *node) {
	for _, source := range sources {
		if source.kind != kindMap {
			p.fail(codeSyntax, source.position(), nil, `"<<" takes a map or a list of maps`, "point it at an anchor on a map")

			continue
		}

		for _, child := range source.children() {
			if n.entry(child.key) == nil {
				n.put(child)
			}
		}
	}
}
