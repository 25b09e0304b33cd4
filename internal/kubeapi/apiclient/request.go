// Package apiclient has the requests, retries and watches that the clients of the API server share.
// client-go retries silently. Here every failure reaches the caller, which reports why it is waiting.
package apiclient

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// RequestTimeout limits every request except a watch.
const RequestTimeout = 20 * time.Second

// ErrNoCredential means that no request can be made until the kubelet has obtained a certificate.
var ErrNoCredential = errors.New("the kubelet has no valid client certificate")

// withTimeout also stops client-go from logging to standard error.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(klog.NewContext(ctx, klog.Logger{}), timeout)
}

// Do sends a request once.
func Do(ctx context.Context, request *rest.Request) rest.Result {
	ctx, cancel := withTimeout(ctx, RequestTimeout)
	defer cancel()

	return request.MaxRetries(0).Do(ctx)
}

// DoJSON sends a request once, and decodes the response unless into is nil.
func DoJSON(ctx context.Context, request *rest.Request, into any) error {
	result := Do(ctx, request)
	if err := result.Error(); err != nil || into == nil {
		return err
	}

	body, _ := result.Raw()
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("the response is not from a Kubernetes API server: %w", err)
	}

	return nil
}

// Explain unwraps the cause of a node's failed request, and adds the remedy if there is one.
func Explain(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}

	if cause, ok := apierrors.StatusCause(err, "ClientWatchDecoding"); ok {
		return errors.New(strings.TrimPrefix(cause.Message, "unable to decode an event from the watch stream: "))
	}

	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); {
	case untrusted:
		return fmt.Errorf("%w; check cluster.ca and cluster.controlPlane.endpoint", err)
	case apierrors.IsUnauthorized(err):
		return errors.New("it refuses the kubelet's client certificate; check the clocks, and that this is the cluster that the node joined")
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("the request timed out")
	default:
		return err
	}
}

// IsRefused reports whether the server has rejected a write, so that a quick retry would fail too.
func IsRefused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// IsNotPrepared reports whether an administrator has yet to install a resource, or to grant access to it.
func IsNotPrepared(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// Backoff spaces out retries. Its zero value is ready to use.
type Backoff struct {
	// Failures counts the calls of Next. Set it to 0 to start over.
	Failures int

	delays wait.Backoff
}

// Next returns the delay after a failure. It honours a busy server's Retry-After, up to a minute.
func (b *Backoff) Next(err error) time.Duration {
	if b.Failures++; b.Failures == 1 {
		b.delays = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 5 * time.Second, Steps: math.MaxInt}
	}

	seconds, _ := apierrors.SuggestsClientDelay(err)

	return wait.Jitter(max(b.delays.Step(), time.Duration(min(seconds, 60))*time.Second), 0.5)
}

// Sleep waits for the delay, or until ctx ends. It reports whether ctx is still active.
func Sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}

	return ctx.Err() == nil
}
