package machineconfig

import "strings"

// scanner follows YAML's punctuation without parsing it, and skips strings and comments. It can be wrong about an
// unusual text, so what it finds is only an estimate.
type scanner struct {
	// nodes counts the nodes that the punctuation implies.
	nodes int
	// flow holds the brackets that are open.
	flow  []byte
	quote byte
	// inWord is set inside an unquoted scalar, where most punctuation has no meaning.
	inWord bool

	// onLine is given each line that starts outside of strings and brackets. onMark is given each bracket and comma of
	// a flow collection, and the first character of each anchor, alias and explicit key.
	onLine func(offset int, line string)
	onMark func(offset int, c byte)
}

func estimateNodes(text string) int {
	e := scanner{onLine: func(int, string) {}, onMark: func(int, byte) {}}
	e.scan(text)

	return e.nodes
}

func (e *scanner) scan(text string) {
	offset, blockIndent := 0, -1 // of the line that began a block scalar

	for line := range strings.Lines(text) {
		content := strings.TrimLeft(line, " ")
		if indent := len(line) - len(content); blockIndent < 0 || indent <= blockIndent && content != "\n" {
			if e.quote == 0 && len(e.flow) == 0 {
				e.onLine(offset, line)
			}

			if blockIndent = -1; e.line(offset+indent, content+"\n") {
				blockIndent = indent
			}
		}

		offset += len(line)
	}
}

func isOneOf(c byte, set string) bool { return strings.IndexByte(set, c) >= 0 }

// line scans one line, and reports whether a block scalar follows.
func (e *scanner) line(offset int, text string) bool {
	e.inWord = false

	for i := 0; i < len(text)-1; i++ {
		switch c := text[i]; {
		case e.quote == '"' && c == '\\':
			i++
		case e.quote == c:
			e.quote = 0
		case e.quote != 0, c <= ' ':
		case c == '#' && (i == 0 || text[i-1] <= ' '):
			return false
		case isOneOf(c, "|>") && !e.inWord:
			return true
		case e.bracket(c):
			e.inWord = false
			e.onMark(offset+i, c)
		default:
			if isOneOf(c, "&*?") && !e.inWord {
				e.onMark(offset+i, c)
			}

			e.inWord = !e.indicator(c, text[i+1] <= ' ')
		}
	}

	return false
}

// bracket reports whether c opens, separates or closes a flow collection.
func (e *scanner) bracket(c byte) bool {
	switch inFlow := len(e.flow) > 0; {
	case isOneOf(c, "[{") && !e.inWord:
		e.flow = append(e.flow, c)
	case isOneOf(c, "]}") && inFlow:
		e.flow = e.flow[:len(e.flow)-1]

		return true
	case c != ',' || !inFlow:
		return false
	}

	// A new entry begins. In a map, it has two nodes: the key and the value.
	if e.nodes++; e.flow[len(e.flow)-1] == '{' {
		e.nodes++
	}

	return true
}

// indicator reports whether c is any other punctuation, rather than part of a word.
func (e *scanner) indicator(c byte, spaced bool) bool {
	switch {
	case c == ':' && spaced && (len(e.flow) == 0 || e.flow[len(e.flow)-1] == '['), c == '?' && spaced && !e.inWord:
		e.nodes += 2
	case c == '-' && spaced && !e.inWord:
		e.nodes++
	case isOneOf(c, `"'`) && !e.inWord:
		e.quote = c
	default:
		return c == ':' && (spaced || !e.inWord)
	}

	return true
}
