package machineconfig

import (
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// parser turns layers into trees. The limit on nodes holds for all layers together.
type parser struct {
	*report

	nodes    int
	file     *string
	lines    []string
	bareTags map[mark]bool
	// anchored remembers the extent of each anchored value, so that measuring never expands an alias.
	anchored map[*yaml.Node]extent
}

type extent struct{ nodes, depth int }

// parse returns a layer's documents, leaving out the empty ones. It is false after an error.
func (p *parser) parse(layer Layer) ([]*node, bool) {
	if len(layer.Data) > maxFileSize {
		p.fail(codeLimit, Position{File: layer.Name}, nil, "the file is over the limit of 4 MiB", "split it into patches")

		return nil, false
	}

	return p.parseText(layer.Name, toText(layer.Data))
}

func (p *parser) parseText(name, text string) ([]*node, bool) {
	if !p.checkCharacters(name, text) || !p.checkDensity(name, text) {
		return nil, false
	}

	p.file, p.lines, p.anchored = &name, strings.Split(text, "\n"), map[*yaml.Node]extent{}
	p.bareTags = p.findBareTags()
	errorsBefore := p.errors
	decoder := yaml.NewDecoder(strings.NewReader(yamlEscapes(text)))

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

const (
	tooManyNodes = "over the limit of 1,000,000 nodes, once aliases are expanded"
	tooDeep      = "nested deeper than the limit of 100 levels"
)

// checkDensity refuses a file by its punctuation, since the parser would need some hundred
// megabytes to count a million nodes. No real file has that much of it inside strings.
func (p *parser) checkDensity(name, text string) bool {
	estimate := strings.Count(text, ",") + strings.Count(text, "[") + strings.Count(text, "{") +
		strings.Count(text, "- ") + strings.Count(text, "-\n") + 2*(strings.Count(text, ": ")+strings.Count(text, ":\n"))

	if p.nodes+estimate > maxNodes {
		p.fail(codeLimit, Position{File: name}, nil, tooManyNodes, "make the config smaller")
	}

	return p.nodes+estimate <= maxNodes
}

// admit holds a document against the limits before anything is expanded.
func (p *parser) admit(root *yaml.Node) bool {
	size := p.measure(root)
	p.nodes += size.nodes

	switch {
	case size.depth > maxDepth:
		p.fail(codeLimit, p.mark(root).position(), nil, tooDeep, "flatten it, and look for an alias inside its own anchor")
	case p.nodes > maxNodes:
		p.fail(codeLimit, p.mark(root).position(), nil, tooManyNodes, "use fewer aliases, or smaller anchors")
	default:
		return true
	}

	return false
}

func (p *parser) measure(y *yaml.Node) extent {
	if y.Kind == yaml.AliasNode {
		if size, complete := p.anchored[y.Alias]; complete {
			return size
		}

		return extent{depth: maxDepth + 1} // inside its own anchor
	}

	size := extent{nodes: 1}

	for _, child := range y.Content {
		inner := p.measure(child)
		size = extent{min(size.nodes+inner.nodes, maxNodes+1), max(size.depth, inner.depth+1)}
	}

	if y.Anchor != "" {
		p.anchored[y] = size
	}

	return size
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
		n.kind, n.text, n.plain = scalarKind(y.ShortTag()), y.Value, y.Style == 0
	}

	return n
}

func scalarKind(tag string) kind {
	switch tag {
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

		for part := range strings.SplitAfterSeq(line, "! ") {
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
		case value.kind == kindNull && key.Style == 0 && strings.ContainsAny(key.Value, ":="):
			// YAML reads {maxPods:50} as a key with no value, which would change nothing.
			p.fail(codeSyntax, value.keyAt.position(), nil, "this is read as one key with no value", `write "key: value", with a space after the colon`)
		case first != nil:
			p.fail(codeDuplicate, value.keyAt.position(), nil, "duplicate key "+quote(value.key)+", first at "+first.keyAt.position().String(), "keep one, or put both contents under one")
		default:
			n.put(value)
		}
	}

	p.fillFrom(merged, n)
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
