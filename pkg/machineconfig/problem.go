package machineconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/pkg/internal/report"
)

// Position is a location in a layer. Line and Column start at 1, and are 0 if unknown. Column counts characters.
type Position struct {
	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

// String returns file:line:column, or only the file if the line is unknown.
func (p Position) String() string {
	file := p.File
	if strings.ContainsFunc(file, unicode.IsControl) {
		file = strconv.Quote(file)
	}

	if p.Line == 0 {
		return file
	}

	return fmt.Sprintf("%s:%d:%d", file, p.Line, max(p.Column, 1))
}

// Severity says what a Problem means for the config.
type Severity string

// The severities.
const (
	SeverityError   Severity = "error"   // the config cannot be used
	SeverityWarning Severity = "warning" // the config is usable, but probably does not do what was intended
	SeverityNote    Severity = "note"
)

// Problem is an error, warning or note about a config. It never contains a secret.
type Problem struct {
	Severity Severity `json:"severity"`
	// Code names the kind of problem, and is stable across releases.
	Code string `json:"code"`
	Position
	// Field is the key path as the user wrote it.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

// String formats the problem on one line, as "position: field: message; hint".
func (p Problem) String() string { return report.Line(p.Position.String(), p.Field, p.Message, p.Hint) }

// Problems is a list of problems.
type Problems []Problem

// Lines returns one line for each problem of the given severity.
func (ps Problems) Lines(severity Severity) []string {
	return xslices.Map(xslices.Filter(ps, func(p Problem) bool { return p.Severity == severity }), Problem.String)
}

// Err returns the errors, one per line. It returns nil if there are only warnings and notes.
func (ps Problems) Err() error { return report.Err(ps.Lines(SeverityError)) }

// Sort orders the problems by layer, line and column. Problems without a position come last.
func (ps Problems) Sort(layers []Layer) {
	rank := make(map[string]int, len(layers))
	for i, layer := range layers {
		rank[layer.Name] = i - len(layers)
	}

	delete(rank, "")

	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(rank[a.File], rank[b.File]), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
}

// The codes of this package's problems.
const (
	codeUnreadable   = "unreadable"
	codeIgnoredFile  = "ignored-file"
	codeEncoding     = "encoding"
	codeSyntax       = "syntax"
	codeLimit        = "limit"
	codeDuplicate    = "duplicate"
	codeDirective    = "bad-directive"
	codeJSONPatch    = "json-patch"
	codeNoEffect     = "no-effect"
	codeUnknownKind  = "unknown-kind"
	codeUnknownKey   = "unknown-key"
	codeWrongType    = "wrong-type"
	codeBadValue     = "bad-value"
	codeMissing      = "missing"
	codeTemplate     = "template"
	codeTwoSpellings = "two-spellings"
	codeUnused       = "unused"
	codeImageIgnored = "image-ignored"

	codeHostIgnored     = "host-setting-ignored"
	codeHostUnsupported = "host-setting-unsupported"
)

// maxProblems keeps the report for a badly broken file readable, and small enough for the API.
const maxProblems = 200

// reporter collects problems. Errors and other problems are each limited to maxProblems.
type reporter struct {
	problems Problems
	errors   int
}

func (r *reporter) add(severity Severity, code string, at Position, field path, message, hint string) {
	count := len(r.problems) - r.errors
	if severity == SeverityError {
		count = r.errors
	}

	switch {
	case count > maxProblems:
		return
	case count == maxProblems:
		code, field, message, hint = codeLimit, nil, fmt.Sprintf("more than %d %ss", maxProblems, severity), "the rest are not listed"
	}

	if severity == SeverityError {
		r.errors++
	}

	r.problems = append(r.problems, Problem{severity, code, at, field.String(), maskText(message), hint})
}

func (r *reporter) fail(code string, at Position, field path, message, hint string) {
	r.add(SeverityError, code, at, field, message, hint)
}

// path is a key path; list indexes are decimal strings.
type path []string

// parsePath splits a.b[0].c into its keys. It does not unquote keys.
func parsePath(text string) path {
	return strings.FieldsFunc(text, func(c rune) bool { return c == '.' || c == '[' || c == ']' })
}

func (p path) with(key string) path { return append(slices.Clip(p), key) }

func (p path) at(index int) path { return p.with(strconv.Itoa(index)) }

// child returns the path of a map's or list's child, given its index.
func (p path) child(parent *node, index int) path {
	if parent.kind == kindList {
		return p.at(index)
	}

	return p.with(parent.children()[index].key)
}

// String formats the path as a.b[0]["c.d"].
func (p path) String() string {
	var text strings.Builder

	for i, key := range p {
		switch {
		case isIndex(key):
			text.WriteString("[" + key + "]")
		case key == "" || strings.ContainsAny(key, ". []") || strconv.Quote(key) != `"`+key+`"`:
			text.WriteString("[" + quote(key) + "]")
		case i > 0:
			text.WriteString("." + shorten(key))
		default:
			text.WriteString(shorten(key))
		}
	}

	return text.String()
}

func isIndex(key string) bool { return key != "" && strings.Trim(key, "0123456789") == "" }

// quote makes a user's text safe to show in a message.
func quote(text string) string { return strconv.Quote(shorten(text)) }

func shorten(text string) string {
	const limit = 120

	if text = maskText(text); len(text) <= limit {
		return text
	}

	return strings.ToValidUTF8(text[:limit], "") + "…"
}
