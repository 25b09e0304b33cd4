// Package redact keeps secrets out of what the daemon logs, and of what it tells those who may not see them.
//
// A setting is hidden by its place, as machineconfig.Mask does it. Prose has no such places, and may quote
// a kubelet or a credential provider, so it is searched for the very values that the settings have had.
package redact

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	masked = "***"
	// shortest keeps a value such as "default" from garbling all prose.
	shortest = 8
	// remembered bounds the values. Those of earlier revisions stay, since logs and last exits do.
	remembered = 512
)

// Redactor is safe for concurrent use. Its zero value knows no secret yet.
type Redactor struct {
	mutex    sync.Mutex
	values   []string // oldest first
	replacer atomic.Pointer[strings.Replacer]
	lessons  atomic.Uint64
}

// Generation changes whenever more may have to be hidden. What was redacted under an earlier one is not to be used again.
func (r *Redactor) Generation() uint64 { return r.lessons.Load() }

func (r *Redactor) remember(secrets []string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()

	for _, secret := range secrets {
		if len(secret) >= shortest {
			r.values = append(slices.DeleteFunc(r.values, func(known string) bool { return known == secret }), secret)
		}
	}

	r.values = slices.Delete(r.values, 0, max(len(r.values)-remembered, 0))

	var pairs []string

	// The longest goes first, so that no secret is left in part. Logs quote their text, and JSON quotes that.
	for _, secret := range slices.SortedFunc(slices.Values(r.values), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		for _, spelling := range slices.Compact([]string{quoted(quoted(secret)), quoted(secret), secret}) {
			pairs = append(pairs, spelling, masked)
		}
	}

	r.replacer.Store(strings.NewReplacer(pairs...))
	r.lessons.Add(1)
}

func quoted(text string) string {
	text = strconv.Quote(text)

	return text[1 : len(text)-1]
}

// Text hides the secrets in prose.
func (r *Redactor) Text(text string) string {
	if replacer := r.replacer.Load(); replacer != nil {
		text = replacer.Replace(text)
	}

	return Evident(text)
}

// evident matches a URL's user, and the end of a bootstrap token.
var evident = regexp.MustCompile(`(://)[^\s"/]*(@)|\b([a-z0-9]{6}\.)[a-z0-9]{16}\b`)

// Evident hides only what is a secret by its looks. It is for prose that may repeat a caller's
// own words: Text would tell that caller whether a guess was right.
func Evident(text string) string { return evident.ReplaceAllString(text, "${1}${3}"+masked+"${2}") }

// isProse goes by a field's name, in an API message or a resource.
func isProse(field string) bool {
	field = strings.TrimSuffix(strings.ToLower(field), "s")

	return slices.ContainsFunc([]string{"message", "reason", "warning", "progres", "error", "fix", "effect", "line", "await"},
		func(ending string) bool { return strings.HasSuffix(field, ending) })
}

// valid mends text from a file's name or a program's output. Protobuf refuses a whole message for one stray byte.
func valid(text string) string { return strings.ToValidUTF8(text, "\ufffd") }
