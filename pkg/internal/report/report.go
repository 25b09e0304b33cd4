// Package report collects and formats the problems found in a config.
package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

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
}

// Errorf adds an error.
func (r *Report) Errorf(code string, path []string, format string, args ...any) *Finding {
	finding := &Finding{Code: code, Path: slices.Clone(path), Message: fmt.Sprintf(format, args...)}
	r.Findings = append(r.Findings, finding)

	return finding
}

// Warnf adds a warning.
func (r *Report) Warnf(code string, path []string, format string, args ...any) *Finding {
	finding := r.Errorf(code, path, format, args...)
	finding.Warning = true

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

// Join returns path with keys added, sharing no memory with it.
func Join(path []string, keys ...string) []string {
	return slices.Concat(path, keys)
}

// Kubelet returns the path of a key under machine.kubelet.
func Kubelet(keys ...string) []string {
	return Join([]string{"machine", "kubelet"}, keys...)
}
