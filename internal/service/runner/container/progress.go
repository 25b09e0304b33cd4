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
	// stallTimeout limits the time without data, not the whole pull, which may be slow.
	stallTimeout = time.Minute
)

// pullProgress counts the bytes of a pull.
type pullProgress struct{ expected, received atomic.Int64 }

// watch calls pull, reports its progress, and cancels it if it stalls.
func (p *pullProgress) watch(ctx context.Context, report func(amount string), pull func(context.Context) error) error {
	var (
		watcher  sync.WaitGroup
		seen     int64
		lastData = time.Now()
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

			if received := p.received.Load(); received != seen {
				seen, lastData = received, time.Now()
				report(fmt.Sprintf("%d of %d MiB", received>>20, max(received, p.expected.Load())>>20))
			} else if time.Since(lastData) >= stallTimeout {
				cancel(fmt.Errorf("no data received for %s", stallTimeout))
			}
		}
	})

	if err := pull(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}

	return nil
}

// expect is an images.HandlerFunc.
func (p *pullProgress) expect(_ context.Context, blob ocispec.Descriptor) ([]ocispec.Descriptor, error) {
	p.expected.Add(blob.Size)

	return nil, nil
}

// attach counts a client's downloads. The client may be a copy of one that is already counted.
func (p *pullProgress) attach(client *http.Client) error {
	if _, done := client.Transport.(countingTransport); !done {
		client.Transport = countingTransport{client.Transport, p}
	}

	return nil
}

// Write counts downloaded bytes.
func (p *pullProgress) Write(data []byte) (int, error) {
	p.received.Add(int64(len(data)))

	return len(data), nil
}

type countingTransport struct {
	next    http.RoundTripper
	counter io.Writer
}

func (t countingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = readCloser{io.TeeReader(response.Body, t.counter), response.Body}
	}

	return response, err
}

type readCloser struct {
	io.Reader
	io.Closer
}
