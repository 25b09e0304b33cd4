package machineconfig

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// toText gives a layer as UTF-8 with Unix line ends, whichever editor saved it.
func toText(data []byte) string {
	text := string(data)

	if order := utf16Order(data); order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}

		text = string(utf16.Decode(units))
	}

	// Files joined with cat have a byte-order mark at the start of each part. Ctrl-Z ends old DOS files.
	text = strings.TrimRight(strings.TrimLeft(text, "\ufeff"), "\x1a")

	return strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
}

// utf16Order detects UTF-16 by its byte-order mark, or by the zero half of a first ASCII character.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2 || len(data)%2 != 0:
		return nil
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	default:
		return nil
	}
}

// checkCharacters reports the first character that YAML forbids; the parser would give no line for it.
func (r *report) checkCharacters(name, text string) bool {
	at := Position{File: name, Line: 1}

	for i, c := range text {
		at.Column++

		switch {
		case c == '\n':
			at.Line, at.Column = at.Line+1, 0
		case c == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			r.fail(codeEncoding, at, nil, fmt.Sprintf("byte 0x%02x is not UTF-8", text[i]), "save the file as UTF-8")

			return false
		case c != '\t' && unicode.IsControl(c):
			r.fail(codeEncoding, at, nil, fmt.Sprintf("control character %U is not allowed", c), "remove it, or write it as an escape in double quotes")

			return false
		}
	}

	return true
}

var jsonEscape = regexp.MustCompile(`\\(?:u[dD][89abAB]..\\u[dD]...|.)`)

// yamlEscapes rewrites the two escapes that JSON encoders write and the YAML parser lacks:
// \/ and surrogate pairs.
func yamlEscapes(text string) string {
	if !strings.Contains(text, `\`) || !json.Valid([]byte(text)) {
		return text
	}

	return jsonEscape.ReplaceAllStringFunc(text, func(escape string) string {
		var character string

		if escape != `\/` && len(escape) == 2 || json.Unmarshal([]byte(`"`+escape+`"`), &character) != nil {
			return escape
		}

		return strings.Trim(strconv.Quote(character), `"`)
	})
}
