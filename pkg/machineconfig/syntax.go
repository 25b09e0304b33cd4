package machineconfig

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

var unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)

// syntaxError reports the YAML parser's error with its position and likely cause.
func (p *parser) syntaxError(err error) {
	cause, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		cause = &yaml.LoadError{Message: err.Error()}
	}

	message, at := cause.Message, Position{*p.file, cause.Mark.Line, cause.Mark.Column}
	if at.Line > len(p.lines()) {
		at.Line, at.Column = len(p.lines()), len([]rune(p.lines()[len(p.lines())-1]))+1
	}

	if match := unknownAnchor.FindStringSubmatch(message); match != nil {
		// The message omits the name, which may be a password that starts with "*".
		at, _ = p.find("*"+match[1], 1, len(p.lines()))
		p.fail(codeSyntax, at, nil, "this alias has no anchor before it in this file", `define the anchor, or put a value that starts with "*" in quotes`)

		return
	}

	if strings.Contains(message, "exceeded max depth") {
		p.fail(codeLimit, at, nil, tooDeep, "flatten it")

		return
	}

	p.reportCommonMistake(at, cmp.Or(cause.ContextMark.Line, at.Line), message)
}

// reportCommonMistake looks for a common mistake near the error, and on the line where the broken construct begins.
func (p *parser) reportCommonMistake(at Position, from int, message string) {
	for _, mistake := range []struct{ text, code, message, hint string }{
		{"\t", codeSyntax, "a tab is used for indentation", "indent with spaces"},
		{"\u00a0", codeSyntax, "a no-break space is used for a space", "retype the spaces on this line"},
		{"<<<<<<<", codeSyntax, "a merge conflict is not resolved", "keep one side, and remove the markers"},
		{"```", codeSyntax, "the text includes a Markdown fence", "remove the lines that start with ```"},
		{"//", codeSyntax, "YAML and JSON have no // comments", "start a comment with #"},
		{"{{", codeTemplate, "a template was left unexpanded", hintTemplate},
		{"{%", codeTemplate, "a template was left unexpanded", hintTemplate},
		{"${", codeTemplate, "a template was left unexpanded", hintTemplate},
	} {
		for _, line := range []int{at.Line, at.Line - 1, at.Line - 2, from} {
			found, ok := p.find(mistake.text, line, line)
			// A tab or "//" is a mistake only at the start of a line.
			if ok && (mistake.text != "\t" && mistake.text != "//" || strings.TrimLeft(string([]rune(p.lines()[line-1])[:found.Column-1]), " \t-") == "") {
				p.fail(mistake.code, found, nil, mistake.message, mistake.hint)

				return
			}
		}
	}

	hint := `check the indentation, the brackets and the space after each colon, and quote a value that holds ": " or starts with punctuation`
	if from < at.Line {
		hint = "the invalid part begins on line " + strconv.Itoa(from) + "; " + hint
	}

	p.fail(codeSyntax, at, nil, "not valid YAML: "+message, hint)
}

// find returns the first position of text in the given lines.
func (p *parser) find(text string, from, to int) (Position, bool) {
	for line := max(from, 1); line <= min(to, len(p.lines())); line++ {
		if before, _, ok := strings.Cut(p.lines()[line-1], text); ok {
			return Position{File: *p.file, Line: line, Column: len([]rune(before)) + 1}, true
		}
	}

	return Position{File: *p.file}, false
}
