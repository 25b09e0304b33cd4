package nodecheck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// maxBody is the kubelet's own limit for a list of static pods.
const maxBody = 10 << 20

type response struct {
	code int
	body []byte
}

func (r response) String() string { return fmt.Sprint(r.code, " ", http.StatusText(r.code)) }

// get makes one request, on a connection of its own. Its errors do not quote the URL, which may hold a secret.
func get(ctx context.Context, transport *http.Transport, url string, header http.Header, timeout time.Duration) (response, error) {
	ctx, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return response{}, withoutURL(ctx, err, timeout)
	}

	transport.DisableKeepAlives = true

	for name, values := range header {
		request.Header[http.CanonicalHeaderKey(name)] = values
	}

	answer, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return response{}, withoutURL(ctx, err, timeout)
	}
	defer func() { _ = answer.Body.Close() }()

	body, err := io.ReadAll(io.LimitReader(answer.Body, maxBody))

	return response{answer.StatusCode, body}, err
}

func withoutURL(ctx context.Context, err error, timeout time.Duration) error {
	if ctx.Err() != nil {
		return clock.Timeoutf("there was no answer in %s", timeout)
	}

	return errors.Unwrap(err) // net/http returns a *url.Error
}
