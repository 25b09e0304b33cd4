package mask

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// MinLength keeps a value such as "default" from being masked in every message.
const MinLength = 8

// Known is a set of secret values to look for in free text. It is safe for concurrent use, and the zero value is empty.
type Known struct {
	mutex    sync.Mutex
	values   []string // oldest first
	replacer atomic.Pointer[strings.Replacer]
}

// Add adds secrets, and then forgets the oldest ones beyond the limit.
func (k *Known) Add(secrets []string, limit int) {
	k.mutex.Lock()
	defer k.mutex.Unlock()

	var values []string

	seen := map[string]bool{}

	for _, secret := range slices.Backward(append(k.values, secrets...)) {
		if len(secret) >= MinLength && !seen[secret] && len(values) < limit {
			values, seen[secret] = append(values, secret), true
		}
	}

	slices.Reverse(values)
	k.values = values

	var pairs []string

	// Longest first, so that no secret is masked only in part. Logs escape a value once, and JSON logs twice.
	for _, secret := range slices.SortedFunc(slices.Values(values), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		for _, spelling := range slices.Compact([]string{quoted(quoted(secret)), quoted(secret), secret}) {
			pairs = append(pairs, spelling, Hidden)
		}
	}

	k.replacer.Store(strings.NewReplacer(pairs...))
}

func quoted(text string) string {
	text = strconv.Quote(text)

	return text[1 : len(text)-1]
}

// Hide masks the known secrets in text.
func (k *Known) Hide(text string) string {
	if replacer := k.replacer.Load(); replacer != nil {
		return replacer.Replace(text)
	}

	return text
}

// HiddenIn returns the values that were masked, by comparing a document with its masked copy.
func HiddenIn(plain, hidden any) (secrets []string) {
	switch plain := plain.(type) {
	case map[string]any:
		others, _ := hidden.(map[string]any)

		for key, item := range plain {
			// An environment variable's name is masked in settings, but error messages need to show it.
			if key != "name" {
				secrets = append(secrets, HiddenIn(item, others[key])...)
			}
		}
	case []any:
		others, _ := hidden.([]any)

		for i, item := range plain[:min(len(plain), len(others))] {
			secrets = append(secrets, HiddenIn(item, others[i])...)
		}
	case string:
		shown, _ := hidden.(string)
		if kept := strings.Split(shown, Hidden); shown != plain && len(kept) > 1 {
			secret := strings.TrimSuffix(strings.TrimPrefix(plain, kept[0]), kept[len(kept)-1])

			return []string{secret, LastWord(secret)}
		}
	}

	return secrets
}

// LastWord returns the part of a secret after "Bearer ", "--password=" or "user:", which a message may quote alone.
func LastWord(secret string) string {
	return secret[strings.LastIndexAny(strings.TrimRight(secret, "="), " =:")+1:]
}
