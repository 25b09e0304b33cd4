package machineconfig

import "strings"

// piece is a run of whole entries of one list or map.
type piece struct {
	start, end int
	// open is '[' or '{' in a flow collection, '-' in a block list and ':' in a block map.
	open byte

	text string
	at   mark
}

// splitter finds the pieces of a text. They do not overlap, and each is followed by another entry.
type splitter struct {
	text   string
	size   int
	pieces []piece
	// blocks and flows hold, for each open collection, the piece that has begun.
	blocks []blockPiece
	flows  []piece
	// floor is the end of the last piece, or the place of the last thing that no piece may hold.
	floor int
	// tooDeep is set for a text that will be refused, so that its brackets take no memory.
	tooDeep bool
}

type blockPiece struct {
	piece

	// level is twice the indentation, plus one for a list, which may be as far left as its key.
	level int
}

// split returns pieces of at least the given size.
func split(text string, size int) []piece {
	// A piece would not know the directive's tags.
	if len(text) <= size || strings.Contains(text, "%TAG") {
		return nil
	}

	s := splitter{text: text, size: size}
	(&scanner{onLine: s.line, onMark: s.mark}).scan(text)

	return s.pieces
}

func (s *splitter) line(offset int, line string) {
	content := strings.TrimLeft(line, " ")
	if content == "" || isOneOf(content[0], "#\t\n") {
		return
	}

	here := blockPiece{piece{start: offset, open: ':'}, 2 * (len(line) - len(content))}
	if strings.HasPrefix(content, "- ") || content == "-\n" {
		here.open, here.level = '-', here.level+1
	}

	startsEntry := !isOneOf(content[0], "?:|>[{!%&*") && !strings.HasPrefix(content, "---") && !strings.HasPrefix(content, "...")

	for len(s.blocks) > 0 && s.blocks[len(s.blocks)-1].level >= here.level {
		last := s.blocks[len(s.blocks)-1]
		if s.blocks = s.blocks[:len(s.blocks)-1]; last.level == here.level && startsEntry {
			here.piece = s.cut(last.piece, offset, offset)
		}
	}

	if startsEntry {
		s.blocks = append(s.blocks, here)
	}
}

func (s *splitter) mark(offset int, c byte) {
	s.tooDeep = s.tooDeep || len(s.flows) > maxDepth
	if s.tooDeep {
		return
	}

	switch last := len(s.flows) - 1; c {
	case '[', '{':
		s.flows = append(s.flows, piece{start: offset + 1, open: c})
	case ']', '}':
		s.flows = s.flows[:last]
	case ',':
		s.flows[last] = s.cut(s.flows[last], offset, offset+1)
	default:
		s.floor = offset + 1 // an anchor, an alias or an explicit key depends on the text around it
	}
}

// cut is called where an entry ends and the next one starts. It returns the piece that the next one is in.
func (s *splitter) cut(p piece, end, next int) piece {
	switch {
	case p.start < s.floor:
	case end-p.start < s.size:
		return p
	case next == end || !strings.HasSuffix(strings.TrimSpace(s.text[p.start:end]), ","): // two commas are an error
		p.end, s.floor = end, end
		s.pieces = append(s.pieces, p)
	}

	return piece{start: next, open: p.open}
}
