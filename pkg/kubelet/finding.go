package kubelet

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/hashicorp/go-multierror"
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/pkg/kubelet/internal/report"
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

// Err returns the errors, one to a line, or nil if there are none.
func (fs Findings) Err() error {
	all := &multierror.Error{ErrorFormat: func(errs []error) string {
		return strings.Join(xslices.Map(errs, error.Error), "\n")
	}}

	for _, f := range fs {
		if !f.Warning {
			all = multierror.Append(all, errors.New(f.line()))
		}
	}

	return all.ErrorOrNil()
}

// Warnings returns a line for each warning.
func (fs Findings) Warnings() []string {
	var lines []string

	for _, f := range fs {
		if f.Warning {
			lines = append(lines, f.line())
		}
	}

	return lines
}

func (f Finding) line() string {
	line := f.Message

	if path := strings.Join(f.Path, "."); strings.ContainsFunc(path, unicode.IsControl) {
		line = strconv.Quote(path) + ": " + line
	} else if path != "" {
		line = path + ": " + line
	}

	if f.Hint != "" {
		line += " (" + f.Hint + ")"
	}

	return line
}

func findingsOf(r *report.Report) Findings {
	findings := xslices.Map(r.Findings, func(f *report.Finding) Finding { return Finding(*f) })

	order := func(a, b Finding) int {
		return cmp.Or(slices.Compare(a.Path, b.Path), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	}
	slices.SortStableFunc(findings, order)

	return slices.CompactFunc(findings, func(a, b Finding) bool { return order(a, b) == 0 })
}
