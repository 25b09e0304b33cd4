package term

import (
	"fmt"
	"os"
	"strings"

	xterm "golang.org/x/term"
)

// Progress reports on standard error how far something long has come. On a terminal, a step's
// line is rewritten as it moves on. Elsewhere each step gets one line, for a log.
type Progress struct {
	Out Stream

	step string
	// open is set while the cursor is on the step's line.
	open bool
}

// Show reports on a step.
func (p *Progress) Show(step, message string) {
	message, _, _ = strings.Cut(message, "\n")
	line, same := Printable(fmt.Sprintf("%-9s  %s", step, message)), step == p.step

	if !same {
		p.End()
	}

	switch p.step = step; {
	case p.Out.colours:
		// A line that wraps could not be rewritten.
		if width, _, err := xterm.GetSize(int(p.Out.writer.(*os.File).Fd())); err == nil && width > 2 && len([]rune(line)) >= width {
			line = string([]rune(line)[:width-2]) + "…"
		}

		_, _ = fmt.Fprint(p.Out.writer, "\r\x1b[K", line)
		p.open = true
	case !same:
		p.Out.Line(Plain, line)
	}
}

// Count shows how many of all are done: as a bar, or for a log as a line at each new count.
func (p *Progress) Count(done, all int) {
	const width = 30

	count := fmt.Sprintf("%d/%d", done, all)
	if !p.Out.colours {
		p.Show(count, "done")

		return
	}

	filled := width * done / max(all, 1)
	p.Show("progress", "["+strings.Repeat("#", filled)+strings.Repeat("-", width-filled)+"] "+count)
}

// End has to come before any other output.
func (p *Progress) End() {
	if p.open {
		p.open = false
		p.Out.Line(Plain, "")
	}
}
