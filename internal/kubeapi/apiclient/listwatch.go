package apiclient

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

// StableAfter is how long a watch must last before its backoff is reset.
const StableAfter = 10 * time.Second

// ListWatch lists and watches the objects that match a field selector. Unlike client-go's
// Reflector it returns every error, so that its caller can mark its data as stale.
type ListWatch struct {
	Get      func() *rest.Request
	Selector string
	// Version is the newest resource version seen. If it is set, the server lists from its cache.
	Version string
}

func (l *ListWatch) request() *rest.Request {
	request := l.Get().Param("fieldSelector", l.Selector)
	if l.Version != "" {
		request.Param("resourceVersion", l.Version)
	}

	return request
}

type objectList interface {
	runtime.Object
	metav1.ListInterface
}

// List reads the objects, and sets the version that Watch starts from.
func (l *ListWatch) List(ctx context.Context, into objectList) error {
	err := Do(ctx, l.request()).Into(into)

	// The version is too large if the cluster was restored from a backup.
	if IsExpired(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		l.Version = ""
		err = Do(ctx, l.request()).Into(into)
	}

	if err == nil {
		l.Version = into.GetResourceVersion()
	}

	return err
}

// IsExpired reports whether a resource version is too old. That is routine, and a new list fixes it.
func IsExpired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// Watch renews each watch that times out, until one fails. It calls opened once, when the server has accepted the first.
func (l *ListWatch) Watch(ctx context.Context, opened func() error, handle func(object runtime.Object, deleted bool)) error {
	for {
		if err := l.watchOnce(ctx, opened, handle); err != nil {
			return err
		}

		opened = func() error { return nil }
	}
}

func (l *ListWatch) watchOnce(ctx context.Context, opened func() error, handle func(runtime.Object, bool)) error {
	// The timeout is random so that nodes that started together do not reconnect together.
	seconds := 300 + rand.N(300)

	ctx, cancel := withTimeout(ctx, time.Duration(seconds)*time.Second+RequestTimeout)
	defer cancel()

	stream, err := l.request().Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("timeoutSeconds", strconv.Itoa(seconds)).MaxRetries(0).Watch(ctx)
	if err != nil {
		return err
	}

	defer stream.Stop()

	if err := opened(); err != nil {
		return err
	}

	started := time.Now()

	for event := range stream.ResultChan() {
		object, ok := event.Object.(metav1.Object)
		if !ok {
			return apierrors.FromObject(event.Object)
		}

		l.Version = object.GetResourceVersion()
		if event.Type != watch.Bookmark {
			handle(event.Object, event.Type == watch.Deleted)
		}
	}

	// client-go also reports a dial timeout as a watch that closes at once.
	if time.Since(started) < time.Second {
		return errors.New("it closed the watch")
	}

	return ctx.Err()
}
