// Package bootstrap implements Kubernetes token-based discovery, in which a host verifies a cluster
// with only a bootstrap token and the hash of the cluster's CA.
package bootstrap

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
	"time"
)

// group is the group that tokens authenticate as. It is kubeadm's, so that the two tools' tokens are interchangeable.
const group = "system:bootstrappers:kubeadm:default-node-token"

// Token is a bootstrap token. Printing it shows only its public ID.
type Token struct{ ID, secret string }

// NewToken returns a random token.
func NewToken() Token {
	random := strings.ToLower(rand.Text())

	return Token{random[:6], random[6:22]}
}

// ParseToken parses a token. Its error never quotes the text.
func ParseToken(text string) (Token, error) {
	match := regexp.MustCompile(`^([a-z0-9]{6})\.([a-z0-9]{16})$`).FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return Token{}, errors.New("a token is 6 lower-case letters or digits, a dot, and 16 more; create one with `keelson cluster token`")
	}

	return Token{match[1], match[2]}, nil
}

func (t Token) String() string { return t.ID + ".***" }

// Reveal returns the whole token.
func (t Token) Reveal() string { return t.ID + "." + t.secret }

// SecretData returns the data of the token's Secret. If expires is zero, the token never expires.
func (t Token) SecretData(description string, expires time.Time) map[string]string {
	data := map[string]string{
		"token-id": t.ID, "token-secret": t.secret, "description": description, "auth-extra-groups": group,
		"usage-bootstrap-authentication": "true", "usage-bootstrap-signing": "true",
	}
	if !expires.IsZero() {
		data["expiration"] = expires.UTC().Format(time.RFC3339)
	}

	return data
}

// SignatureKey is the key of this token's signature in cluster-info.
func (t Token) SignatureKey() string { return "jws-kubeconfig-" + t.ID }

// Sign returns a JWS with detached content (RFC 7515, appendix F), identical to the one that the bootstrapsigner writes.
func (t Token) Sign(content string) string {
	encode := base64.RawURLEncoding.EncodeToString
	header := encode([]byte(`{"alg":"HS256","kid":"` + t.ID + `"}`))

	mac := hmac.New(sha256.New, []byte(t.secret))
	mac.Write([]byte(header + "." + encode([]byte(content))))

	return header + ".." + encode(mac.Sum(nil))
}
