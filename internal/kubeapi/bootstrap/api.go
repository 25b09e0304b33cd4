package bootstrap

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	dialTimeout    = 5 * time.Second
	requestTimeout = 15 * time.Second
	largestAnswer  = 4 << 20
)

// API reads from an API server. It follows no redirect, so that a credential goes to no other.
type API struct {
	endpoint, token string
	transport       *http.Transport
}

// NewAPI makes one that trusts these authorities alone.
func NewAPI(endpoint string, trusted Authorities, certificates ...tls.Certificate) API {
	return newAPI(endpoint, &tls.Config{RootCAs: trusted.pool(), Certificates: certificates})
}

func newAPI(endpoint string, config *tls.Config) API {
	return API{endpoint: endpoint, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: config,
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSHandshakeTimeout: dialTimeout,
	}}
}

func (a API) with(token Token) API {
	a.token = token.Reveal()

	return a
}

// Close ends its connections.
func (a API) Close() { a.transport.CloseIdleConnections() }

// refusal is an answer other than success.
type refusal struct {
	code    int
	message string
}

func (r refusal) Error() string { return fmt.Sprintf("status %d: %.300s", r.code, r.message) }

func codeOf(err error) int {
	r, _ := errors.AsType[refusal](err)

	return r.code
}

// Get decodes the JSON at a path.
func (a API) Get(ctx context.Context, path string, into any) error {
	return a.do(ctx, http.MethodGet, path, nil, into)
}

// Find is Get for what may be absent, or not for this caller to read.
func (a API) Find(ctx context.Context, path string, into any) (found bool, _ error) {
	err := a.Get(ctx, path, into)
	if code := codeOf(err); code == http.StatusNotFound || code == http.StatusForbidden {
		return false, nil
	}

	return err == nil, err
}

func (a API) do(ctx context.Context, method, path string, body []byte, into any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()

	request, err := http.NewRequestWithContext(ctx, method, a.endpoint+path, bytes.NewReader(body))
	if err != nil {
		return err
	}

	if request.Header.Set("User-Agent", "keelson"); a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}

	response, err := a.transport.RoundTrip(request)
	if err != nil {
		return err
	}

	defer func() { _ = response.Body.Close() }()

	answer, err := io.ReadAll(io.LimitReader(response.Body, largestAnswer))
	if err != nil {
		return err
	}

	if response.StatusCode/100 != 2 {
		var status struct{ Message string }

		_ = json.Unmarshal(answer, &status)

		return refusal{response.StatusCode, cmp.Or(status.Message, http.StatusText(response.StatusCode))}
	}

	if json.Unmarshal(answer, into) != nil {
		return refusal{response.StatusCode, "the answer is not that of an API server"}
	}

	return nil
}
