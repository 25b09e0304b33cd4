// Package redact masks secrets in the daemon's log and API responses.
//
// A setting is masked by its path, as in machineconfig.Mask. Free text has no paths and may quote the
// kubelet or a credential provider, so it is searched for the values that secret settings have had.
package redact

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/keelson-project/keelson/internal/base/mask"
)

const (
	// minLength keeps a value such as "default" from being masked in every message.
	minLength = 8
	// maxValues bounds memory. Secrets of earlier revisions are kept, because logs and exit reasons still quote them.
	maxValues = 512
)

// Redactor is safe for concurrent use. The zero value is ready to use.
type Redactor struct {
	mutex      sync.Mutex
	values     []string // oldest first
	replacer   atomic.Pointer[strings.Replacer]
	generation atomic.Uint64
}

// Generation changes whenever secrets are added. Results cached under an earlier generation are invalid.
func (r *Redactor) Generation() uint64 { return r.generation.Load() }

func (r *Redactor) remember(secrets []string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()

	for _, secret := range secrets {
		if len(secret) >= minLength {
			r.values = append(slices.DeleteFunc(r.values, func(known string) bool { return known == secret }), secret)
		}
	}

	r.values = slices.Delete(r.values, 0, max(len(r.values)-maxValues, 0))

	var pairs []string

	// Longest first, so that no secret is masked only in part. Logs escape a value once, and JSON logs twice.
	for _, secret := range slices.SortedFunc(slices.Values(r.values), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		for _, spelling := range slices.Compact([]string{quoted(quoted(secret)), quoted(secret), secret}) {
			pairs = append(pairs, spelling, mask.Hidden)
		}
	}

	r.replacer.Store(strings.NewReplacer(pairs...))
	r.generation.Add(1)
}

func quoted(text string) string {
	text = strconv.Quote(text)

	return text[1 : len(text)-1]
}

// Text masks the secrets in free text.
func (r *Redactor) Text(text string) string {
	if replacer := r.replacer.Load(); replacer != nil {
		text = replacer.Replace(text)
	}

	return ByPattern(text)
}

// ByPattern masks only URL credentials and bootstrap tokens. Use it for text that may echo a
// caller's input, where Text would confirm a guessed secret.
func ByPattern(text string) string { return mask.Tokens(mask.Credentials(text)) }

// isFreeText decides by the name of a field in an API message or a resource.
func isFreeText(field string) bool {
	field = strings.TrimSuffix(strings.ToLower(field), "s")

	return slices.ContainsFunc([]string{"message", "reason", "warning", "progres", "error", "fix", "effect", "line", "await"},
		func(ending string) bool { return strings.HasSuffix(field, ending) })
}

// validUTF8 repairs file names and program output. Protobuf rejects a whole message for one invalid byte.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\ufffd") }
