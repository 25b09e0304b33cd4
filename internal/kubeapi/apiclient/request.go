// Package apiclient has the requests, retries and watches that the clients of the API server share.
// client-go retries silently. Here every failure reaches the caller, which reports why it is waiting.
package apiclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// RequestTimeout limits every request except a watch.
const RequestTimeout = 20 * time.Second

// ErrNoCredential means that no request can be made until the kubelet has obtained a certificate.
var ErrNoCredential = errors.New("the kubelet has no valid client certificate")

// quiet stops client-go from logging to standard error.
func quiet(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }

// Do sends a request once.
func Do(ctx context.Context, request *rest.Request) rest.Result {
	ctx, cancel := clock.WithTimeout(quiet(ctx), RequestTimeout)
	defer cancel()

	return request.MaxRetries(0).Do(ctx)
}

// Decode returns a request's error, or decodes its JSON response unless into is nil. Numbers keep their full precision.
func Decode(result rest.Result, into any) error {
	if err := result.Error(); err != nil || into == nil {
		return err
	}

	body, _ := result.Raw()
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()

	if err := decoder.Decode(into); err != nil {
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
		return clock.Timeoutf("the request timed out")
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

// Backoff spaces out retries. Set Failures to 0 to start over.
type Backoff struct{ Failures int }

// Next counts a failure, and returns the delay after it. It honours a busy server's Retry-After, up to a minute.
func (b *Backoff) Next(err error) time.Duration {
	delay := min(100*time.Millisecond<<min(b.Failures, 16), 5*time.Second)
	seconds, _ := apierrors.SuggestsClientDelay(err)
	b.Failures++

	return wait.Jitter(max(delay, time.Duration(min(seconds, 60))*time.Second), 0.5)
}
