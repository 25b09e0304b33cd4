package apiclient

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/base/clock"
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

	ctx, cancel := context.WithTimeout(quiet(ctx), time.Duration(seconds)*time.Second+RequestTimeout)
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

// Mirror lists and watches the objects at a path until ctx ends. After each change it calls handle with
// all of them by name, parsed from their JSON, and after each failure with the error. handle must not keep the map.
func Mirror[T any](ctx context.Context, client func() rest.Interface, path, fieldSelector string, parse func([]byte) T, handle func(map[string]T, error)) {
	// A cluster that is not prepared stays so until an administrator acts, so it is retried less often.
	const maxExtraDelay = 20 * time.Second

	l, backoff := ListWatch{Selector: fieldSelector}, Backoff{}

	for ctx.Err() == nil {
		started, err := time.Now(), ErrNoCredential

		if current := client(); current != nil {
			l.Get = func() *rest.Request { return current.Get().AbsPath(path) }
			err = mirrorOnce(ctx, &l, parse, handle)
		}

		if ctx.Err() == nil && !IsExpired(err) && !errors.Is(err, context.Canceled) {
			handle(nil, Explain(err))
		}

		if time.Since(started) >= StableAfter {
			backoff.Failures = 0
		}

		if IsNotPrepared(err) {
			clock.Sleep(ctx, min(time.Duration(backoff.Failures)*time.Second, maxExtraDelay))
		}

		clock.Sleep(ctx, backoff.Next(err))
	}
}

func mirrorOnce[T any](ctx context.Context, l *ListWatch, parse func([]byte) T, handle func(map[string]T, error)) error {
	var list unstructured.UnstructuredList
	if err := l.List(ctx, &list); err != nil {
		return err
	}

	all := map[string]T{}
	add := func(object *unstructured.Unstructured) {
		data, _ := object.MarshalJSON() // cannot fail: it was just decoded from JSON
		all[object.GetName()] = parse(data)
	}

	for i := range list.Items {
		add(&list.Items[i])
	}

	return l.Watch(ctx, func() error { handle(all, nil); return nil }, func(changed runtime.Object, deleted bool) {
		if object, ok := changed.(*unstructured.Unstructured); ok && deleted {
			delete(all, object.GetName())
		} else if ok {
			add(object)
		}

		handle(all, nil)
	})
}
