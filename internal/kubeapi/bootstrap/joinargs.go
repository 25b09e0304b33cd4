// Package bootstrap implements Kubernetes token-based discovery, in which a host verifies a cluster
// with only a bootstrap token and the hash of the cluster's CA.
package bootstrap

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// JoinArgs holds the arguments of a join command.
type JoinArgs struct {
	Endpoint string
	Token    Token
	// Pins are the accepted hashes of the CA's public key.
	Pins []string
}

// ParseJoinArgs validates the arguments of a join command.
func ParseJoinArgs(endpoint, token string, pins []string) (in JoinArgs, err error) {
	if in.Endpoint, err = ParseEndpoint(endpoint); err != nil {
		return in, err
	}

	if in.Token, err = ParseToken(token); err != nil {
		return in, err
	}

	if len(pins) == 0 {
		return in, errors.New("the CA's hash is missing; `keelson cluster token` prints a join command that includes it")
	}

	for _, text := range pins {
		pin := strings.ToLower(strings.TrimSpace(text))
		if !regexp.MustCompile(`^sha256:[0-9a-f]{64}$`).MatchString(pin) {
			return in, errors.New("a CA's hash is \"sha256:\" and 64 hexadecimal digits; copy it from the output of `keelson cluster token`")
		}

		in.Pins = append(in.Pins, pin)
	}

	return in, nil
}

// ParseEndpoint accepts HOST:PORT, HOST (for port 6443) or an https URL, and returns a URL with a port.
// Its error does not quote the text, which may be a misplaced token.
func ParseEndpoint(text string) (string, error) {
	port := "443"
	if !strings.Contains(text, "://") {
		text, port = "https://"+text, "6443"
	}

	if u, err := url.Parse(text); err == nil && u.Scheme == "https" && u.Hostname() != "" && u.User == nil && strings.Trim(u.RequestURI(), "/") == "" {
		_, tokenErr := ParseToken(u.Hostname())
		bareIPv6 := strings.Count(u.Host, ":") > 1 && u.Host[0] != '['

		if number, err := strconv.ParseUint(cmp.Or(u.Port(), port), 10, 16); err == nil && number > 0 && tokenErr != nil && !bareIPv6 {
			return "https://" + net.JoinHostPort(u.Hostname(), strconv.FormatUint(number, 10)), nil
		}
	}

	return "", errors.New("an endpoint is the API server's HOST:PORT, such as 192.0.2.1:6443 or [2001:db8::1]:6443, or its https URL with no path")
}

// ParseNodeName lowercases a node's name, as kubeadm does, and validates it. "" stands for the default.
func ParseNodeName(text string) (string, error) {
	name := strings.ToLower(text)

	switch first, _, _ := strings.Cut(name, "."); {
	case first == "localhost":
		return "", fmt.Errorf("the node name %q is not unique to this host; choose another", text)
	case name != "" && len(validation.IsDNS1123Subdomain(name)) > 0:
		return "", fmt.Errorf(`the node name %.300q is invalid; use up to 253 letters, digits, "-" and ".", with a letter or digit at each end and around each "."`, text)
	default:
		return name, nil
	}
}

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
