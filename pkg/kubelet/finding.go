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

// Finding is an error or warning about the settings. It never contains a secret.
type Finding struct {
	// Warning is false if the kubelet would fail to start, and true if it would ignore or override the setting.
	Warning bool
	// Code names the kind of finding, such as "unknown-key". It is stable across releases.
	Code string
	// Path is the key path in the main document of the machine config, with decimal list indexes. An example is
	// machine, kubelet, extraConfig, maxPods.
	Path []string
	// Message says what is wrong, without repeating the path.
	Message string
	// Hint says how to fix the problem, unless that is clear from the message.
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
