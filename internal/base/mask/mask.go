// Package mask hides secrets in free text: those that can be recognized by their form alone, and known values.
package mask

import (
	"regexp"
	"strings"
)

// Hidden replaces a secret.
const Hidden = "***"

// A password may hold any character but a space or a quote, so these read up to the last "@".
// The second group keeps an image digest intact.
var (
	urlUserinfo = regexp.MustCompile(`(://)[^\s"]*@(sha256:[0-9a-f]{64})?`)
	anyUserinfo = regexp.MustCompile(`(?:(://)[^\s"]*|[^\s"/:=]+:[^\s"/][^\s"]*)@(sha256:[0-9a-f]{64})?`)
)

var token = regexp.MustCompile(`\b([a-z0-9]{6}\.)[a-z0-9]{16}\b`)

// URLCredentials hides the user and password of each URL in text.
func URLCredentials(text string) string { return hideUserinfo(urlUserinfo, text) }

// Credentials also hides user:password@ without a scheme, which the kubelet prints for a malformed
// URL. Use it only for the kubelet's output: it also matches names such as oidc:alice@example.com.
func Credentials(text string) string { return hideUserinfo(anyUserinfo, text) }

func hideUserinfo(userinfo *regexp.Regexp, text string) string {
	if !strings.Contains(text, "@") { // much faster than the expression, for logs
		return text
	}

	return userinfo.ReplaceAllStringFunc(text, func(match string) string {
		parts := userinfo.FindStringSubmatch(match)
		if digest := "@" + parts[2]; parts[2] != "" {
			return hideUserinfo(userinfo, match[:len(match)-len(digest)]) + digest
		}

		return parts[1] + Hidden + "@"
	})
}

// Tokens hides the secret half of each bootstrap token in text.
func Tokens(text string) string { return token.ReplaceAllString(text, "${1}"+Hidden) }
