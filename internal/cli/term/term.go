// Package term formats the CLI's output. Results go to standard output, and everything else to
// standard error. Control characters are escaped, so text from a config or a log cannot affect the terminal.
package term

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	xterm "golang.org/x/term"
)

// ErrReported fails a command that has already printed its error.
var ErrReported = errors.New("reported")

// ErrNoNode means that no agent was asked, because none was named and none is installed on this machine.
var ErrNoNode = errors.New("this machine is not a Keelson node")

// UsageError is a mistake in the command line.
type UsageError struct{ error }

// Usagef makes a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Term holds the three standard streams.
type Term struct {
	In       io.Reader
	Out, Err Stream
}

// New makes a Term.
func New(stdin io.Reader, stdout, stderr io.Writer) *Term {
	return &Term{In: stdin, Out: newStream(stdout), Err: newStream(stderr)}
}

// Printf writes a line of the result.
func (t *Term) Printf(format string, args ...any) { t.Out.Line(Plain, fmt.Sprintf(format, args...)) }

// Notef writes a line that is not part of the result.
func (t *Term) Notef(format string, args ...any) { t.Err.Line(Plain, fmt.Sprintf(format, args...)) }

// Diff writes a unified diff.
func (t *Term) Diff(text string) {
	for line := range strings.Lines(text) {
		t.Out.Line(map[byte]Colour{'+': Green, '-': Red, '@': Blue}[line[0]], strings.TrimSuffix(line, "\n"))
	}
}

// Colour is an SGR parameter. Output must be understandable without it.
type Colour string

// The colours.
const (
	Plain  Colour = ""
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Blue   Colour = "34"
)

// Stream is standard output or standard error.
type Stream struct {
	writer  io.Writer
	mutex   *sync.Mutex
	colours bool
}

func newStream(w io.Writer) Stream {
	s := Stream{writer: w, mutex: &sync.Mutex{}}
	s.colours = s.IsTerminal() && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && os.Getenv("TERM") != ""

	return s
}

// IsTerminal reports whether the stream goes to a terminal.
func (s Stream) IsTerminal() bool {
	file, isFile := s.writer.(*os.File)

	return isFile && xterm.IsTerminal(int(file.Fd()))
}

// Line writes text and a newline. It may be called from any goroutine.
func (s Stream) Line(colour Colour, text string) {
	if text = Printable(text); s.colours && colour != Plain {
		text = "\x1b[" + string(colour) + "m" + text + "\x1b[0m"
	}

	s.mutex.Lock()
	defer s.mutex.Unlock()

	_, _ = fmt.Fprintln(s.writer, text)
}

// Clear erases the screen, unless the stream takes no escape sequences.
func (s Stream) Clear() {
	if s.colours {
		_, _ = fmt.Fprint(s.writer, "\x1b[H\x1b[J")
	}
}

// Printable escapes the characters that would move the cursor or reorder a line, except tab and newline.
func Printable(text string) string {
	return escapeUnsafe(text, func(c rune) string { return strings.Trim(strconv.QuoteRuneToASCII(c), "'") })
}

func escapeUnsafe(text string, escape func(rune) string) string {
	var out strings.Builder

	for _, c := range text {
		if isUnsafe(c) {
			out.WriteString(escape(c))
		} else {
			out.WriteRune(c)
		}
	}

	return out.String()
}

func isUnsafe(c rune) bool {
	return c != '\n' && c != '\t' && unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c)
}

// Table prints rows in columns. It remembers their widths, so rows that are printed later line up too.
type Table struct {
	Out Stream

	widths []int
}

// Print writes each row on one line.
func (t *Table) Print(rows ...[]string) {
	for _, row := range rows {
		for i := range row {
			row[i] = Printable(strings.NewReplacer("\n", " ", "\t", " ").Replace(row[i]))

			if i == len(t.widths) {
				t.widths = append(t.widths, 0)
			}

			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(row[i]))
		}
	}

	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell)+3))
		}

		t.Out.Line(Plain, strings.TrimRight(line.String(), " "))
	}
}
