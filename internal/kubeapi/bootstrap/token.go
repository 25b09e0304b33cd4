// Package bootstrap speaks Kubernetes' bootstrap-token protocol, by which a host that knows only a
// token and the hash of a CA comes to trust a cluster.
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

// Group is the one that tokens are put in. It is kubeadm's, so that either tool's tokens work in the other's clusters.
const Group = "system:bootstrappers:kubeadm:default-node-token"

// Token is a bootstrap token. Printing it shows only its public half.
type Token struct{ ID, secret string }

// NewToken makes a random one.
func NewToken() Token {
	random := strings.ToLower(rand.Text())

	return Token{random[:6], random[6:22]}
}

// ParseToken never repeats the text in its error.
func ParseToken(text string) (Token, error) {
	match := regexp.MustCompile(`^([a-z0-9]{6})\.([a-z0-9]{16})$`).FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return Token{}, errors.New("a token is 6 lower-case letters or digits, a dot, and 16 more; `keelson cluster token` makes one")
	}

	return Token{match[1], match[2]}, nil
}

func (t Token) String() string { return t.ID + ".***" }

// Reveal returns the whole token.
func (t Token) Reveal() string { return t.ID + "." + t.secret }

// SecretData is the content of the Secret that makes the token valid. A zero time stands for never.
func (t Token) SecretData(description string, expires time.Time) map[string]string {
	data := map[string]string{
		"token-id": t.ID, "token-secret": t.secret, "description": description, "auth-extra-groups": Group,
		"usage-bootstrap-authentication": "true", "usage-bootstrap-signing": "true",
	}
	if !expires.IsZero() {
		data["expiration"] = expires.UTC().Format(time.RFC3339)
	}

	return data
}

// SignatureKey is where cluster-info holds this token's signature.
func (t Token) SignatureKey() string { return "jws-kubeconfig-" + t.ID }

// Sign returns a JWS with detached content (RFC 7515, appendix F), byte for byte as the cluster's signer does.
func (t Token) Sign(content string) string {
	encode := base64.RawURLEncoding.EncodeToString
	header := encode([]byte(`{"alg":"HS256","kid":"` + t.ID + `"}`))

	mac := hmac.New(sha256.New, []byte(t.secret))
	mac.Write([]byte(header + "." + encode([]byte(content))))

	return header + ".." + encode(mac.Sum(nil))
}
