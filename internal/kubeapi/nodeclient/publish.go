package nodeclient

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
)

const (
	// Pods are written in batches with a breath in between, so that whoever watches them keeps up.
	batchSize = 32
	breath    = 5 * time.Millisecond
)

// publisher writes a view as resources. They come from no revision, and carry none.
type publisher struct {
	// pods is what has been written, so that one pod's news costs one write.
	pods map[string]publishedPod
}

// publishedPod is zero for a PodStatus that is to go.
type publishedPod struct {
	pod   *pod
	stale bool
}

// errHeld says that another controller's finalizer keeps a resource for now.
var errHeld = errors.New("held by a finalizer")

// publish says that the Node is stale before it touches the pods, and that it is live only after.
func (p *publisher) publish(ctx context.Context, step *reconcile.Step, v view) error {
	w := step.Runtime()
	node := func() error {
		status := k8s.NewNodeStatus(v.nodeStatus())
		if v.name == "" {
			return remove(ctx, w, status.Metadata())
		}

		return put(ctx, w, status, resource.Labels{})
	}

	writes := []func() error{func() error { return p.publishPods(ctx, w, v) }, node}
	if !v.live {
		slices.Reverse(writes)
	}

	for _, write := range writes {
		if err := write(); errors.Is(err, errHeld) {
			step.After(lookAgain)
		} else if err != nil {
			return err
		}
	}

	return nil
}

func (p *publisher) publishPods(ctx context.Context, w controller.Writer, v view) error {
	var outdated []string

	for id := range p.pods {
		if v.pods[id] == nil {
			outdated = append(outdated, id)
		}
	}

	for id, pod := range v.pods {
		if p.pods[id] != (publishedPod{pod, !v.live}) {
			outdated = append(outdated, id)
		}
	}

	slices.Sort(outdated)

	var held error

	for i, id := range outdated {
		if (i+1)%batchSize == 0 {
			time.Sleep(breath)
		}

		if err := p.publishPod(ctx, w, id, publishedPod{v.pods[id], !v.live}); errors.Is(err, errHeld) {
			held = err
		} else if err != nil {
			return err
		}
	}

	return held
}

func (p *publisher) publishPod(ctx context.Context, w controller.Writer, id string, wanted publishedPod) error {
	p.pods[id] = publishedPod{}

	if wanted.pod == nil {
		err := remove(ctx, w, k8s.NewPodStatus(id, k8s.PodStatusSpec{}).Metadata())
		if err == nil {
			delete(p.pods, id)
		}

		return err
	}

	status := k8s.NewPodStatus(id, wanted.pod.PodStatusSpec)
	status.TypedSpec().Stale = wanted.stale

	err := put(ctx, w, status, wanted.pod.labels)
	if err == nil {
		p.pods[id] = wanted
	}

	return err
}

func put[S typed.DeepCopyable[S], E typed.Extension](ctx context.Context, w controller.Writer, output *typed.Resource[S, E], labels resource.Labels) error {
	spec := *output.TypedSpec()
	write := func() error {
		return safe.WriterModify(ctx, w, output, func(current *typed.Resource[S, E]) error {
			*current.TypedSpec(), *current.Metadata().Labels() = spec, labels

			return nil
		})
	}

	err := write()

	// It is back before its predecessor has gone.
	if state.IsPhaseConflictError(err) {
		if err = remove(ctx, w, output.Metadata()); err == nil {
			err = write()
		}
	}

	return err
}

func remove(ctx context.Context, w controller.Writer, output resource.Pointer) error {
	switch err := w.Destroy(ctx, output); {
	case state.IsNotFoundError(err):
		return nil
	case state.IsConflictError(err):
		if _, err := w.Teardown(ctx, output); err != nil {
			return err
		}

		return errHeld
	default:
		return err
	}
}
