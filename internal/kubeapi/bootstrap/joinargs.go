package bootstrap

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// JoinArgs holds the arguments of a join command.
type JoinArgs struct {
	Endpoint string
	Token    Token
	// Pins are the accepted hashes of the CA's public key.
	Pins []string
}

// ParseInvitation validates the arguments of a join command.
func ParseInvitation(endpoint, token string, pins []string) (in JoinArgs, err error) {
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
