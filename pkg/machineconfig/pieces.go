package machineconfig

import (
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// The YAML library builds a whole document at once, and needs 160 bytes or more for each key and each value. So a large
// file is given to it in pieces: runs of entries are replaced by one placeholder entry each, and parsed when the
// conversion reaches that.
//
// The result does not depend on where the file is split. A piece counts only if it parses on its own, and if the library
// finds its placeholder as an entry of the same kind of collection. Otherwise the file is parsed as a whole.
// Only one check is lost: that the lines between brackets are indented further than the key before them.

const (
	pieceSize       = 32 << 10
	placeholderText = "x"
)

// parseInPieces returns false, and has no effect, if the text has to be parsed as a whole.
func (p *parser) parseInPieces(text string, size int) ([]*node, bool) {
	pieces := split(text, size)
	if len(pieces) == 0 {
		return nil, false
	}

	attempt := *p
	attempt.reporter = &reporter{slices.Clone(p.problems), p.errors}

	documents, ok := attempt.parseStream(attempt.setAside(text, pieces))
	if !ok || attempt.badPiece || len(attempt.pieces) > 0 || slices.ContainsFunc(documents, func(n *node) bool { return sizeOf(n).depth > maxDepth }) {
		return nil, false
	}

	*p.reporter, p.total = *attempt.reporter, attempt.total

	return documents, true
}

// setAside returns the text with placeholders for the pieces. All else keeps its line and column.
func (p *parser) setAside(text string, pieces []piece) string {
	var rest strings.Builder

	p.pieces, p.expanded = map[mark]piece{}, map[*yaml.Node]bool{}
	at, done := mark{p.file, 1, 1}, 0

	for _, piece := range pieces {
		piece.text, piece.at = text[piece.start:piece.end], at.after(text[done:piece.start])
		before, entry := piece.placeholder()

		p.pieces[piece.at.after(before)] = piece
		at = piece.at.after(piece.text)
		rest.WriteString(text[done:piece.start] + before + entry + piece.at.after(before+entry).spaceUntil(at))
		done = piece.end
	}

	return rest.String() + text[done:]
}

// after returns the position at the end of a text that starts at m.
func (m mark) after(text string) mark {
	if i := strings.LastIndexByte(text, '\n'); i >= 0 {
		m.line, m.column, text = m.line+int32(strings.Count(text, "\n")), 1, text[i+1:]
	}

	m.column += int32(utf8.RuneCountInString(text))

	return m
}

func (m mark) spaceUntil(end mark) string {
	if end.line > m.line {
		m.column = 1
	}

	return strings.Repeat("\n", int(end.line-m.line)) + strings.Repeat(" ", int(end.column-m.column))
}

// placeholder returns the entry that stands for a piece, and what is written before it.
func (p piece) placeholder() (before, entry string) {
	indent := p.text[:len(p.text)-len(strings.TrimLeft(p.text, " "))]

	switch p.open {
	case '-':
		return indent + "- ", placeholderText
	case ':':
		return indent, placeholderText + ": " + placeholderText
	case '[':
		return "", placeholderText
	default:
		return "", placeholderText + ": " + placeholderText
	}
}

// opening returns what piece.open is for the pieces of a collection.
func opening(y *yaml.Node) byte {
	switch flow := y.Style&yaml.FlowStyle != 0; {
	case y.Kind == yaml.SequenceNode && flow:
		return '['
	case y.Kind == yaml.SequenceNode:
		return '-'
	case y.Kind != yaml.MappingNode:
		return 0
	case !flow:
		return ':'
	case len(y.Content) > 0 && y.Content[0].Line == y.Line && y.Content[0].Column == y.Column:
		return 0 // the map in [a: b] has no brackets of its own
	default:
		return '{'
	}
}

// entries yields a list's items, or a map's pairs of key and value. It replaces each placeholder with its piece.
func (p *parser) entries(y *yaml.Node) iter.Seq[[]*yaml.Node] {
	width := 1
	if y.Kind == yaml.MappingNode {
		width = 2
	}

	return func(yield func([]*yaml.Node) bool) {
		for written := range slices.Chunk(y.Content, width) {
			for entry := range slices.Chunk(p.expand(y, written), width) {
				if !yield(entry) {
					return
				}
			}
		}
	}
}

// expand returns the entries that an entry of y stands for.
func (p *parser) expand(y *yaml.Node, entry []*yaml.Node) []*yaml.Node {
	// The limits would miss what an alias repeats of a piece.
	p.badPiece = p.badPiece || p.expanded[entry[0]]

	piece, found := p.pieces[p.mark(entry[0])]
	if !found || piece.open != opening(y) || slices.ContainsFunc(entry, func(y *yaml.Node) bool { return y.Value != placeholderText }) {
		return entry
	}

	delete(p.pieces, p.mark(entry[0]))
	p.expanded[entry[0]] = true

	root := piece.parse()
	if root == nil {
		p.badPiece = true

		return nil
	}

	// The collection and the placeholder have been counted.
	p.badPiece = p.addToTotal(treeSize{nodes: p.measure(root, new(int)).nodes - 1 - len(entry)}) != "" || p.badPiece

	return root.Content
}

// parse returns the piece as a collection of its own, or nil if it is not one.
func (p piece) parse() *yaml.Node {
	text, shift := p.text, 0

	if i := strings.IndexByte("[{", p.open); i >= 0 {
		text, shift = string(p.open)+text+"]}"[i:i+1], int(p.at.column)-2
	}

	var document yaml.Node

	decoder := yaml.NewDecoder(strings.NewReader(text))
	if decoder.Decode(&document) != nil || !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF) {
		return nil
	}

	if root := document.Content[0]; opening(root) == p.open && !isBareTemplate(root) && move(root, int(p.at.line)-1, shift) {
		return root
	}

	return nil
}

// move adds to the lines of a value, and to the columns on its first line. It returns false if it finds an anchor,
// which the rest of the file might refer to.
func move(y *yaml.Node, lines, columns int) bool {
	if y.Line == 1 {
		y.Column += columns
	}

	y.Line += lines

	return y.Anchor == "" && !slices.ContainsFunc(y.Content, func(child *yaml.Node) bool { return !move(child, lines, columns) })
}
