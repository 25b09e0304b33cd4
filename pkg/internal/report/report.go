// Package report collects and formats the problems found in a config.
package report

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/siderolabs/gen/xslices"

	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/pkg/internal/spell"
)

// Finding has the fields of kubelet.Finding, which documents them.
type Finding struct {
	Warning bool
	Code    string
	Path    []string
	Message string
	Hint    string
}

// Report is a list of findings. The zero value is ready for use.
type Report struct {
	Findings []*Finding
	// Limit, if set, is how many errors and how many warnings of each code are kept.
	Limit int

	counts  map[category]int
	dropped int
}

type category struct {
	warning bool
	code    string
}

// Errorf adds an error.
func (r *Report) Errorf(code string, path []string, format string, args ...any) *Finding {
	return r.add(category{false, code}, path, fmt.Sprintf(format, args...))
}

// Warnf adds a warning.
func (r *Report) Warnf(code string, path []string, format string, args ...any) *Finding {
	return r.add(category{true, code}, path, fmt.Sprintf(format, args...))
}

// Count returns how many findings have been added, including those over the limit.
func (r *Report) Count() int { return len(r.Findings) + r.dropped }

// Dropped reports whether a new finding was over the limit, so that a caller can skip the search for its hint.
func (r *Report) Dropped(f *Finding) bool { return r.Findings[len(r.Findings)-1] != f }

func (r *Report) add(c category, path []string, message string) *Finding {
	if r.counts == nil {
		r.counts = map[category]int{}
	}

	finding := &Finding{Warning: c.warning, Code: c.code, Path: slices.Clone(path), Message: message}
	if r.counts[c]++; r.Limit == 0 || r.counts[c] <= r.Limit {
		r.Findings = append(r.Findings, finding)
	} else {
		r.dropped++
	}

	return finding
}

// Hintf sets the hint, which says how to fix the problem.
func (f *Finding) Hintf(format string, args ...any) *Finding {
	f.Hint = fmt.Sprintf(format, args...)

	return f
}

// Suggest replaces the hint if word looks like a misspelling of a known one.
func (f *Finding) Suggest(word string, known []string) *Finding {
	if closest, ok := spell.Closest(word, known); ok && closest != word {
		f.Hintf("did you mean %q?", closest)
	}

	return f
}

// Quote shortens and quotes a user's value for a message, and hides URL credentials.
func Quote(text string) string {
	// This hides more than mask.Credentials: in a single value, a password may contain spaces and quotes.
	if at := strings.LastIndex(text, "@"); at >= 0 && strings.Contains(text[:at], ":") {
		text = mask.Hidden + text[at:]
	}

	const limit = 80
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}

	return strconv.Quote(text)
}

// Join returns path with a key added, sharing no memory with it.
func Join(path []string, key string) []string { return append(slices.Clip(path), key) }

// Kubelet returns the path of a key under machine.kubelet.
func Kubelet(keys ...string) []string {
	return slices.Concat([]string{"machine", "kubelet"}, keys)
}

// Line formats a problem as "position: field: message; hint", and omits the empty parts.
func Line(position, field, message, hint string) string {
	line := strings.Join(slices.DeleteFunc([]string{position, field, message}, func(part string) bool { return part == "" }), ": ")
	if hint != "" {
		line += "; " + hint
	}

	return line
}

// Err returns an error that prints one problem per line, or nil if there are no lines.
func Err(lines []string) error {
	all := &multierror.Error{Errors: xslices.Map(lines, errors.New), ErrorFormat: func(errs []error) string {
		return strings.Join(xslices.Map(errs, error.Error), "\n")
	}}

	return all.ErrorOrNil()
}
