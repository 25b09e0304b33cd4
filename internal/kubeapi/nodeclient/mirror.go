package nodeclient

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// Generic returns a client for objects of any kind, on the same connection as the rest; or nil
// while there is no credential. It is good until that changes, so ask anew for each piece of work.
func (c *Cluster) Generic() rest.Interface {
	if v, _ := c.look(); v.client != nil {
		return v.client.generic
	}

	return nil
}

// Mirror lists and watches the objects at a path until ctx ends. It gives seen all of them by name
// after each change, as parse makes them of their JSON, or else why it cannot. seen may not keep the map.
func Mirror[T any](ctx context.Context, client func() rest.Interface, path, fieldSelector string, parse func([]byte) T, seen func(map[string]T, error)) {
	// What an administrator has yet to install or allow is asked for less often.
	const unprepared = 20 * time.Second

	f := feed{selector: fieldSelector}

	for failures := 0; ; failures++ {
		began, err := time.Now(), errNoCredential

		if current := client(); current != nil {
			f.get = func() *rest.Request { return current.Get().AbsPath(path) }
			err = mirror(ctx, &f, parse, seen)
		}

		if time.Since(began) >= stableAfter {
			failures = 0
		}

		delay := Backoff(failures, err)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			delay += min(time.Duration(failures)*time.Second, unprepared)
		}

		if ctx.Err() == nil && !expired(err) && !errors.Is(err, context.Canceled) {
			seen(nil, plain(err))
		}

		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

func mirror[T any](ctx context.Context, f *feed, parse func([]byte) T, seen func(map[string]T, error)) error {
	var list unstructured.UnstructuredList
	if err := f.list(ctx, &list); err != nil {
		return err
	}

	all := map[string]T{}
	add := func(object *unstructured.Unstructured) {
		data, _ := object.MarshalJSON() // it has just been decoded
		all[object.GetName()] = parse(data)
	}

	for i := range list.Items {
		add(&list.Items[i])
	}

	return f.follow(ctx, func() error { seen(all, nil); return nil }, func(changed runtime.Object, deleted bool) {
		if object, ok := changed.(*unstructured.Unstructured); ok && deleted {
			delete(all, object.GetName())
		} else if ok {
			add(object)
		}

		seen(all, nil)
	})
}
