package term

import (
	"fmt"
	"os"
	"strings"

	xterm "golang.org/x/term"
)

// Progress reports the steps of a long operation. On a terminal, it rewrites a step's line at each
// update. Otherwise it prints one line per step, which suits a log.
type Progress struct {
	Out Stream

	step string
	// open is set while the cursor is on the step's line.
	open bool
}

// Show updates a step.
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

// Count shows how many items are done: as a bar on a terminal, otherwise as one line per count.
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

// End must be called before any other output.
func (p *Progress) End() {
	if p.open {
		p.open = false
		p.Out.Line(Plain, "")
	}
}
