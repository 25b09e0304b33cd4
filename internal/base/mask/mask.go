// Package mask hides the secrets that can be recognized by their form alone.
package mask

import (
	"regexp"
	"strings"
)

// Hidden replaces a secret.
const Hidden = "***"

var (
	// A password may hold any character but a space or a quote, so this reads up to the last "@".
	// Without a scheme, only user:password@ counts. The second group keeps an image digest intact.
	userinfo = regexp.MustCompile(`(?:(://)[^\s"]*|[^\s"/:=]+:[^\s"/][^\s"]*)@(sha256:[0-9a-f]{64})?`)
	token    = regexp.MustCompile(`\b([a-z0-9]{6}\.)[a-z0-9]{16}\b`)
)

// Credentials hides the user and password of each URL in text.
func Credentials(text string) string {
	if !strings.Contains(text, "@") { // much faster than the expression, for logs
		return text
	}

	return userinfo.ReplaceAllStringFunc(text, func(match string) string {
		parts := userinfo.FindStringSubmatch(match)
		if digest := "@" + parts[2]; parts[2] != "" {
			return Credentials(match[:len(match)-len(digest)]) + digest
		}

		return parts[1] + Hidden + "@"
	})
}

// Tokens hides the secret half of each bootstrap token in text.
func Tokens(text string) string { return token.ReplaceAllString(text, "${1}"+Hidden) }
