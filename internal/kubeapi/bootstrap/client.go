package bootstrap

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
)

const (
	dialTimeout     = 5 * time.Second
	requestTimeout  = 15 * time.Second
	maxResponseSize = 4 << 20
)

// Client reads from one API server. It does not follow redirects, so credentials never reach another server.
type Client struct {
	endpoint, token string
	transport       *http.Transport
}

// NewClient returns a client that trusts only the given CAs.
func NewClient(endpoint string, trusted CABundle, certificates ...tls.Certificate) Client {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(trusted.PEM())

	return newClient(endpoint, &tls.Config{RootCAs: pool, Certificates: certificates})
}

func newClient(endpoint string, config *tls.Config) Client {
	return Client{endpoint: endpoint, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config,
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSHandshakeTimeout: dialTimeout,
	}}
}

// Close closes the client's idle connections.
func (c Client) Close() { c.transport.CloseIdleConnections() }

// statusError is an HTTP response that is not a successful API response.
type statusError struct {
	code    int
	message string
}

func (e statusError) Error() string { return fmt.Sprintf("status %d: %.300s", e.code, e.message) }

// statusCode returns 0 unless err is a statusError.
func statusCode(err error) int {
	status, _ := errors.AsType[statusError](err)

	return status.code
}

// IsUnavailable reports whether a request failed because the server is down, and not because either side rejected the other.
func IsUnavailable(err error) bool {
	operation, isOperation := errors.AsType[*net.OpError](err)
	network, isNetwork := errors.AsType[net.Error](err)

	return isOperation && operation.Op == "dial" || isNetwork && network.Timeout() || statusCode(err) >= http.StatusInternalServerError
}

// Find decodes the JSON at a path. It leaves into unchanged if the object does not exist or access is forbidden.
func (c Client) Find(ctx context.Context, path string, into any) error {
	err := c.get(ctx, path, into)
	if code := statusCode(err); code == http.StatusNotFound || code == http.StatusForbidden {
		return nil
	}

	return err
}

func (c Client) get(ctx context.Context, path string, into any) error {
	ctx, cancel := clock.WithTimeout(ctx, requestTimeout)
	defer cancel()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.endpoint+path, nil)
	if err != nil {
		return err
	}

	request.Header.Set("User-Agent", "keelson")

	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}

	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return err
	}

	defer func() { _ = response.Body.Close() }()

	body, err := io.ReadAll(io.LimitReader(response.Body, maxResponseSize))
	if err != nil {
		return err
	}

	if response.StatusCode/100 != 2 {
		var status struct{ Message string }

		_ = json.Unmarshal(body, &status)

		return statusError{response.StatusCode, cmp.Or(status.Message, http.StatusText(response.StatusCode))}
	}

	if json.Unmarshal(body, into) != nil {
		return statusError{response.StatusCode, "the response is not from a Kubernetes API server"}
	}

	return nil
}

// explain adds a remedy to a request's error. It drops what varies between attempts, such as the
// local port and the time, so that Retry reports a repeated failure only once.
func (c Client) explain(err error) error {
	const checkNetwork = "check the endpoint, and the routes and firewalls to it"

	host := hostOf(c.endpoint)

	if invalid, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		// This is not permanent: the clock may be wrong at boot, and corrected soon after.
		reason, _, _ := strings.Cut(strings.TrimPrefix(invalid.Err.Error(), "x509: "), ": current time")

		return fmt.Errorf("%s cannot be trusted: %s; check the endpoint's name and this host's clock", host, reason)
	}

	if statusCode(err) != 0 {
		return fmt.Errorf("%s returned %w; check the endpoint and the API server's health", host, err)
	}

	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot reach %s: no address was found for %s; check the endpoint and this host's DNS", host, lookup.Name)
	}

	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return fmt.Errorf("cannot reach %s: the request timed out; %s", host, checkNetwork)
	}

	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}

	return fmt.Errorf("cannot reach %s: %w; %s", host, err, checkNetwork)
}

func hostOf(endpoint string) string { return strings.TrimPrefix(endpoint, "https://") }
