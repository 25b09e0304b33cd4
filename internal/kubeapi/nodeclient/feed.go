package nodeclient

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// feed lists and watches the objects that a field selector picks. client-go's Reflector would do
// as much, but it retries a dead server without telling, and what is stale has to say so.
type feed struct {
	get      func() *rest.Request
	selector string
	// version is the newest resource version seen. A list that names one is served from a cache.
	version string
}

// anyVersion asks for whatever the server's cache holds.
const anyVersion = "0"

var errWatchClosed = errors.New("it closed the watch")

func (f *feed) request() *rest.Request {
	request := f.get().Param("fieldSelector", f.selector)
	if f.version != "" {
		request.Param("resourceVersion", f.version)
	}

	return request
}

type objectList interface {
	runtime.Object
	metav1.ListInterface
}

func (f *feed) list(ctx context.Context, into objectList) error {
	err := do(ctx, f.request()).Into(into)

	// A cluster that was restored from a backup has yet to reach the version.
	if expired(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		f.version = ""
		err = do(ctx, f.request()).Into(into)
	}

	if err == nil {
		f.version = into.GetResourceVersion()
	}

	return err
}

func expired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// follow watches from the last list on, and resumes each watch that runs out, until one fails.
// It calls opened once, when the server has accepted the first.
func (f *feed) follow(ctx context.Context, opened func() error, apply func(object runtime.Object, deleted bool)) error {
	for {
		if err := f.watch(ctx, opened, apply); err != nil {
			return err
		}

		opened = func() error { return nil }
	}
}

func (f *feed) watch(ctx context.Context, opened func() error, apply func(runtime.Object, bool)) error {
	// Nodes that started together must not come back together.
	seconds := 300 + rand.N(300)

	ctx, cancel := bounded(ctx, time.Duration(seconds)*time.Second+requestTimeout)
	defer cancel()

	stream, err := f.request().Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("timeoutSeconds", strconv.Itoa(seconds)).MaxRetries(0).Watch(ctx)
	if err != nil {
		return err
	}

	defer stream.Stop()

	if err := opened(); err != nil {
		return err
	}

	began := time.Now()

	for event := range stream.ResultChan() {
		object, ok := event.Object.(metav1.Object)
		if !ok {
			return apierrors.FromObject(event.Object)
		}

		if f.version = object.GetResourceVersion(); event.Type != watch.Bookmark {
			apply(event.Object, event.Type == watch.Deleted)
		}
	}

	// This is also how client-go reports a dial that timed out.
	if time.Since(began) < time.Second {
		return errWatchClosed
	}

	return ctx.Err()
}
