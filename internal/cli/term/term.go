// Package term writes for people and for programs. Results go to standard output, and all else to
// standard error. Text from a config or a log can never act on the terminal.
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

	xterm "golang.org/x/term"
)

// ErrReported ends a command that has already said what is wrong.
var ErrReported = errors.New("reported")

// UsageError is a mistake in the command line.
type UsageError struct{ error }

// Usagef makes a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Term is the three standard streams.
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

// Colour is an SGR parameter. It only ever adds to what the words say.
type Colour string

// The colours.
const (
	Plain  Colour = ""
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
	Blue   Colour = "34"
)

// Stream is one output.
type Stream struct {
	writer  io.Writer
	mutex   *sync.Mutex
	colours bool
}

func newStream(w io.Writer) Stream {
	file, isFile := w.(*os.File)

	return Stream{w, &sync.Mutex{}, isFile && xterm.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && os.Getenv("TERM") != ""}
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

// Printable spells out the characters that would move the cursor or reorder a line, but for tab and newline.
func Printable(text string) string {
	var out strings.Builder

	for _, c := range text {
		if isHostile(c) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		} else {
			out.WriteRune(c)
		}
	}

	return out.String()
}

func isHostile(c rune) bool {
	return c != '\n' && c != '\t' && unicode.IsControl(c) || unicode.Is(unicode.Bidi_Control, c)
}
