package apiclient

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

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
			Sleep(ctx, min(time.Duration(backoff.Failures)*time.Second, maxExtraDelay))
		}

		Sleep(ctx, backoff.Next(err))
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
