package machineconfig

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v4"
)

// batchNodes is how many values the YAML library is given at once. It needs about 2 KiB for each until it is done.
const batchNodes = 500

func emit(documents []*node) ([]byte, error) { return emitInBatches(documents, batchNodes) }

// emitInBatches returns the same text for any size of batch.
func emitInBatches(documents []*node, size int) ([]byte, error) {
	e := emitter{size: size}

	for i, document := range documents {
		if i > 0 {
			e.text = append(e.text, "---\n"...)
		}

		if e.isLarge(document) {
			e.collection(document, "")
		} else {
			e.write(e.dump(toYAML(document)), "")
		}
	}

	return e.text, e.err
}

type emitter struct {
	size int
	text []byte
	err  error
}

func (e *emitter) isLarge(n *node) bool { return !n.isEmpty() && sizeOf(n).nodes > e.size }

// collection writes a list or map whose first entry goes where the text ends.
func (e *emitter) collection(n *node, indent string) {
	var (
		batch []*node
		nodes int
	)

	flush := func() {
		if len(batch) > 0 {
			e.write(e.dump(toYAML(n.with(batch...))), indent)
		}

		batch, nodes = nil, 0
	}

	for _, child := range n.all() {
		if !e.isLarge(child) {
			if batch, nodes = append(batch, child), nodes+sizeOf(child).nodes; nodes >= e.size {
				flush()
			}

			continue
		}

		flush()

		// The library shows what goes before the child's first entry, and so how far its entries are indented.
		sample := child.with(&node{kind: kindText, key: "x", text: "x"})
		head := bytes.TrimSuffix(e.dump(toYAML(n.with(sample))), e.dump(toYAML(sample)))

		e.write(head, indent)
		e.collection(child, indent+strings.Repeat(" ", len(head)-bytes.LastIndexByte(head, '\n')-1))
	}

	flush()
}

// with returns a list or map like n, with other children.
func (n *node) with(children ...*node) *node {
	return &node{kind: n.kind, key: n.key, optional: &links{children: children}}
}

func (e *emitter) dump(y *yaml.Node) []byte {
	text, err := yaml.Dump(y, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
	if err != nil {
		e.err = err
	}

	return text
}

// write indents each line that it starts, unless that is empty.
func (e *emitter) write(text []byte, indent string) {
	for line := range bytes.Lines(text) {
		if line[0] != '\n' && bytes.HasSuffix(e.text, []byte("\n")) {
			e.text = append(e.text, indent...)
		}

		e.text = append(e.text, line...)
	}
}

func toYAML(n *node) *yaml.Node {
	switch n.kind {
	case kindMap, kindList:
		y := &yaml.Node{Kind: yaml.SequenceNode}
		if n.kind == kindMap {
			y.Kind = yaml.MappingNode
		}

		for _, child := range n.all() {
			if n.kind == kindMap {
				y.Content = append(y.Content, yamlText(child.key, false))
			}

			y.Content = append(y.Content, toYAML(child))
		}

		return y
	case kindText:
		return yamlText(n.text, n.plain)
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: n.text}
	}
}

// yamlText lets the encoder choose the style, but forces quotes where the meaning would change: for a quoted "yes", for
// "<<", and for text whose leading space a block scalar would lose.
func yamlText(text string, plain bool) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	_, readsAsBool := (&node{kind: kindText, plain: true, text: text}).boolean()

	if readsAsBool && !plain || text == "<<" || strings.ContainsFunc(text, isLineSeparator) || strings.TrimSpace(text) == "" || !strings.HasPrefix(text, strings.TrimSpace(text)) {
		y.Style = yaml.DoubleQuotedStyle
	}

	return y
}
