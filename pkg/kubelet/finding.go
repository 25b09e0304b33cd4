package kubelet

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/pkg/internal/report"
)

// Finding is one thing wrong with the settings. It holds no secrets.
type Finding struct {
	// Warning is false for what would stop the kubelet, and true for what it would ignore or undo.
	Warning bool
	// Code is a stable word for the kind of fault, such as "unknown-key".
	Code string
	// Path is the key in the machine config, in the main document's spelling and with list
	// indexes in decimal: machine, kubelet, extraConfig, maxPods.
	Path []string
	// Message says what is wrong, without repeating the path.
	Message string
	// Hint gives the remedy, where the message does not.
	Hint string
}

// Findings is a list of errors and warnings.
type Findings []Finding

// Err returns the errors, one per line, or nil if there are none.
func (fs Findings) Err() error { return report.Err(fs.lines(false)) }

// Warnings returns one line for each warning, as "path: message; hint".
func (fs Findings) Warnings() []string { return fs.lines(true) }

func (fs Findings) lines(warning bool) []string {
	return xslices.Map(xslices.Filter(fs, func(f Finding) bool { return f.Warning == warning }), func(f Finding) string {
		path := strings.Join(f.Path, ".")
		if strings.ContainsFunc(path, unicode.IsControl) {
			path = strconv.Quote(path)
		}

		return report.Line("", path, f.Message, f.Hint)
	})
}

func findingsOf(r *report.Report) Findings {
	findings := xslices.Map(r.Findings, func(f *report.Finding) Finding { return Finding(*f) })

	order := func(a, b Finding) int {
		return cmp.Or(slices.Compare(a.Path, b.Path), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	}
	slices.SortStableFunc(findings, order)

	return slices.CompactFunc(findings, func(a, b Finding) bool { return order(a, b) == 0 })
}
