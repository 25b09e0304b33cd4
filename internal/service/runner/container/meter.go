//go:build linux

package container

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	reportEvery = 2 * time.Second
	// stallTimeout bounds silence and not the whole pull, which a slow line makes as long as it likes.
	stallTimeout = time.Minute
)

// meter counts the bytes of a pull.
type meter struct{ expected, received atomic.Int64 }

// watch calls pull, reports while it advances, and ends it if it stalls.
func (m *meter) watch(ctx context.Context, report func(amount string), pull func(context.Context) error) error {
	var (
		watcher sync.WaitGroup
		seen    int64
		moved   = time.Now()
	)

	ctx, cancel := context.WithCancelCause(ctx)

	defer watcher.Wait()
	defer cancel(nil)

	watcher.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(reportEvery):
			}

			if received := m.received.Load(); received != seen {
				seen, moved = received, time.Now()
				report(fmt.Sprintf("%d of %d MiB", received>>20, max(received, m.expected.Load())>>20))
			} else if time.Since(moved) >= stallTimeout {
				cancel(fmt.Errorf("nothing has arrived for %s", stallTimeout))
			}
		}
	})

	if err := pull(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}

	return nil
}

// expect is an images.HandlerFunc.
func (m *meter) expect(_ context.Context, blob ocispec.Descriptor) ([]ocispec.Descriptor, error) {
	m.expected.Add(blob.Size)

	return nil, nil
}

// attach has a client's downloads counted. It may be given a copy of one that it has seen.
func (m *meter) attach(client *http.Client) error {
	if _, done := client.Transport.(meteredTransport); !done {
		client.Transport = meteredTransport{client.Transport, m}
	}

	return nil
}

type meteredTransport struct {
	next  http.RoundTripper
	meter *meter
}

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = meteredBody{response.Body, t.meter}
	}

	return response, err
}

type meteredBody struct {
	io.ReadCloser

	meter *meter
}

func (b meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.meter.received.Add(int64(n))

	return n, err
}
