package machineconfig

import (
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// parser turns layers into trees. The limits hold for all layers together.
type parser struct {
	*reporter

	// spent is the extent of all layers so far; its bytes are only those that aliases and copies repeat.
	spent    extent
	file     *string
	lines    []string
	bareTags map[mark]bool
	// decoded holds the characters of one line, which may be the whole file.
	decoded     []rune
	decodedLine int
	// anchored remembers the extent of each anchored value, so that measuring never expands an alias.
	anchored map[*yaml.Node]extent
}

// parse returns a layer's documents, leaving out the empty ones. It is false after an error.
func (p *parser) parse(layer Layer) ([]*node, bool) {
	if len(layer.Data) > maxFileSize {
		p.fail(codeLimit, Position{File: layer.Name}, nil, "the file is over the limit of 4 MiB", "split it into patches")

		return nil, false
	}

	text := toText(layer.Data)
	if !p.checkCharacters(layer.Name, text) {
		return nil, false
	}

	return p.parseText(layer.Name, text)
}

func (p *parser) parseText(name, text string) ([]*node, bool) {
	if !p.checkDensity(name, text) {
		return nil, false
	}

	p.file, p.lines, p.anchored = &name, strings.Split(text, "\n"), map[*yaml.Node]extent{}
	p.bareTags, p.decodedLine = p.findBareTags(), 0
	errorsBefore := p.errors
	decoder := yaml.NewDecoder(strings.NewReader(forParser(text)))

	var documents []*node

	for {
		var document yaml.Node

		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, p.errors == errorsBefore
		} else if err != nil {
			p.syntaxError(err)

			return nil, false
		}

		if !p.admit(document.Content[0]) {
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
	case p.hasForeignTag(y):
		p.fail(codeSyntax, n.position(), nil, `a value that starts with "!" is a YAML tag, and none is supported`, `put the value in quotes, as in "!10.0.0.0/8"`)
	case isBareTemplate(y):
		n.kind, n.text = kindText, "{{ "+y.Content[0].Content[0].Value+" }}"
	case y.Kind == yaml.MappingNode:
		n.kind = kindMap
		p.convertEntries(y, n)
	case y.Kind == yaml.SequenceNode:
		n.kind, n.children = kindList, make([]*node, len(y.Content))
		for i, item := range y.Content {
			n.children[i] = p.convert(item)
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

// hasForeignTag catches "!10.0.0.0/8" and "! 10.0.0.0/8" written without quotes: YAML reads
// the first as no value and the second as its opposite.
func (p *parser) hasForeignTag(y *yaml.Node) bool {
	return p.bareTags[p.mark(y)] || y.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(y.ShortTag(), "!!")
}

// findBareTags looks in the source, since the parser keeps no trace of a "!" by itself.
func (p *parser) findBareTags() map[mark]bool {
	found := map[mark]bool{}

	for i, line := range p.lines {
		column := 1

		for part := range strings.SplitAfterSeq(strings.ReplaceAll(line, "\t", " ")+" ", "! ") {
			if column += utf8.RuneCountInString(part); strings.HasSuffix(part, "! ") {
				found[mark{p.file, int32(i + 1), int32(column - len("! "))}] = true
			}
		}
	}

	return found
}

// isBareTemplate recognises {{ x }} without quotes, which YAML reads as a map whose key is a map.
func isBareTemplate(y *yaml.Node) bool {
	return y.Kind == yaml.MappingNode && y.Style&yaml.FlowStyle != 0 && len(y.Content) == 2 &&
		y.Content[0].Kind == yaml.MappingNode && len(y.Content[0].Content) > 0
}

func (p *parser) convertEntries(y *yaml.Node, n *node) {
	var merged []*node

	for i := 0; i < len(y.Content); i += 2 {
		key, value := dealias(y.Content[i]), p.convert(y.Content[i+1])
		value.key, value.keyAt = key.Value, p.mark(y.Content[i])

		switch first := n.slot(value.key); {
		case key.Kind != yaml.ScalarNode:
			p.fail(codeSyntax, value.keyAt.position(), nil, "a key must be text", "if this is a template, render it first")
		case key.ShortTag() == "!!merge" && value.kind == kindList:
			merged = append(merged, value.children...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case value.kind == kindNull && value.text == "" && !p.followsColon(y.Content[i+1]):
			// YAML reads {maxPods:50}, and the 1 of {cpus: 0,1}, as keys with no value, which would change nothing.
			p.fail(codeSyntax, value.keyAt.position(), nil, "this is read as one key with no value", `write "key: value", with a space after the colon, and quote a value that holds a comma`)
		case first != nil:
			p.fail(codeDuplicate, value.keyAt.position(), nil, "duplicate key "+quote(value.key)+", first at "+first.keyAt.position().String(), "keep one, or put both contents under one")
		default:
			n.put(value)
		}
	}

	p.fillFrom(merged, n)
}

// followsColon tells {a: } from {a}: the parser puts the empty value of the first at its colon.
func (p *parser) followsColon(y *yaml.Node) bool {
	if y.Kind != yaml.ScalarNode || y.Anchor != "" || y.Style != 0 || y.Line < 1 || y.Line > len(p.lines) {
		return true
	}

	if p.decodedLine != y.Line {
		p.decodedLine, p.decoded = y.Line, []rune(p.lines[y.Line-1])
	}

	before := p.decoded[:min(y.Column, len(p.decoded))]
	for len(before) > 0 && strings.ContainsRune(" \t,}", before[len(before)-1]) {
		before = before[:len(before)-1]
	}

	return len(before) == 0 || before[len(before)-1] == ':'
}

// fillFrom applies merge keys: the map's own keys win, then the earlier source's.
func (p *parser) fillFrom(sources []*node, n *node) {
	for _, source := range sources {
		if source.kind != kindMap {
			p.fail(codeSyntax, source.position(), nil, `"<<" takes a map or a list of maps`, "point it at an anchor on a map")

			continue
		}

		for _, child := range source.children {
			if n.slot(child.key) == nil {
				n.put(child)
			}
		}
	}
}
