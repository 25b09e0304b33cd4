package node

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

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/k8s"
)

const (
	// Pods are written in batches with a pause in between, so that watchers can keep up.
	batchSize  = 32
	batchPause = 5 * time.Millisecond
)

// publisher writes a snapshot as resources. They are not derived from the config, so they have no revision.
type publisher struct {
	// pods is what has been written, so that a change to one pod costs one write.
	pods map[string]publishedPod
}

// publishedPod is zero while a PodStatus has yet to be written or deleted.
type publishedPod struct {
	pod   *nodeclient.Pod
	stale bool
}

// errFinalizer means that a resource cannot be deleted until another controller removes its finalizer.
var errFinalizer = errors.New("held by a finalizer")

// publish marks the Node as stale before it writes the pods, and as live only afterwards.
func (p *publisher) publish(ctx context.Context, step *reconcile.Step, s nodeclient.Snapshot) error {
	w := step.Runtime()
	node := func() error {
		status := k8s.NewNodeStatus(s.NodeStatus())
		if s.Name == "" {
			return remove(ctx, w, status.Metadata())
		}

		return put(ctx, w, status, resource.Labels{})
	}

	writes := []func() error{func() error { return p.publishPods(ctx, w, s) }, node}
	if !s.Live {
		slices.Reverse(writes)
	}

	for _, write := range writes {
		if err := write(); errors.Is(err, errFinalizer) {
			step.After(pollInterval)
		} else if err != nil {
			return err
		}
	}

	return nil
}

func (p *publisher) publishPods(ctx context.Context, w controller.Writer, s nodeclient.Snapshot) error {
	var outdated []string

	for id := range p.pods {
		if s.Pods[id] == nil {
			outdated = append(outdated, id)
		}
	}

	for id, pod := range s.Pods {
		if p.pods[id] != (publishedPod{pod, !s.Live}) {
			outdated = append(outdated, id)
		}
	}

	slices.Sort(outdated)

	var blocked error

	for i, id := range outdated {
		if (i+1)%batchSize == 0 {
			time.Sleep(batchPause)
		}

		if err := p.publishPod(ctx, w, id, publishedPod{s.Pods[id], !s.Live}); errors.Is(err, errFinalizer) {
			blocked = err
		} else if err != nil {
			return err
		}
	}

	return blocked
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

	err := put(ctx, w, status, wanted.pod.Labels)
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

	// An earlier resource with this ID is still being deleted.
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

		return errFinalizer
	default:
		return err
	}
}
