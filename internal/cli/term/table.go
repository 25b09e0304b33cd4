package term

import (
	"strings"
	"unicode/utf8"
)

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
