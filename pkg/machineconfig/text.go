package machineconfig

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// toText converts a layer to UTF-8 with Unix line endings.
func toText(data []byte) string {
	// An odd length cannot be UTF-16, and the decoder would hide the truncation.
	if len(data) > 0 && len(data)%2 == 0 {
		data, _, _ = transform.Bytes(textunicode.BOMOverride(decoderWithoutBOM(data)), data) // it replaces invalid input
	}

	// Files joined with cat have a byte-order mark at the start of each part. Ctrl-Z ends old DOS files.
	text := strings.TrimRight(strings.TrimLeft(string(data), "\ufeff"), "\x1a")

	return strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
}

// decoderWithoutBOM recognizes UTF-16 by the zero byte in its first character. Stored revisions may
// hold such files, so they must stay readable.
func decoderWithoutBOM(data []byte) transform.Transformer {
	switch {
	case data[0] != 0 && data[1] == 0:
		return textunicode.UTF16(textunicode.LittleEndian, textunicode.IgnoreBOM).NewDecoder()
	case data[0] == 0 && data[1] != 0:
		return textunicode.UTF16(textunicode.BigEndian, textunicode.IgnoreBOM).NewDecoder()
	default:
		return transform.Nop
	}
}

// checkCharacters reports the first character that YAML forbids. The parser's own error has no line number.
func checkCharacters(r *reporter, name, text string) bool {
	at := Position{File: name, Line: 1}

	for i, c := range text {
		at.Column++

		switch {
		case c == '\n':
			at.Line, at.Column = at.Line+1, 0
		case c == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			r.fail(codeEncoding, at, nil, fmt.Sprintf("byte 0x%02x is not UTF-8", text[i]), "save the file as UTF-8")

			return false
		case c != '\t' && unicode.IsControl(c), isLineSeparator(c):
			r.fail(codeEncoding, at, nil, fmt.Sprintf("control character %U is not allowed", c), "remove it, or write it as an escape in double quotes")

			return false
		}
	}

	return true
}

// isLineSeparator matches the two characters that end a line for the parser but not in an editor.
func isLineSeparator(c rune) bool { return c == '\u2028' || c == '\u2029' }

var (
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	jsonOnly   = regexp.MustCompile(`\\(?:/|u[dD][89abAB])`)
)

// adaptForParser rewrites valid input that the parser does not support: the %YAML 1.2 directive, and JSON's escapes for
// "/" and for surrogate pairs. Every value keeps its line and column.
func adaptForParser(text string) string {
	if rest, ok := strings.CutPrefix(text, "%YAML 1.2"); ok {
		return "%YAML 1.1" + rest
	}

	if !strings.Contains(text, `\`) || !json.Valid([]byte(text)) {
		return text
	}

	return jsonString.ReplaceAllStringFunc(text, func(literal string) string {
		var value string
		if !jsonOnly.MatchString(literal) || json.Unmarshal([]byte(literal), &value) != nil {
			return literal
		}

		quoted := strconv.Quote(value)

		return quoted + strings.Repeat(" ", max(utf8.RuneCountInString(literal)-utf8.RuneCountInString(quoted), 0))
	})
}
