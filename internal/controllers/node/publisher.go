package node

import (
	"context"
	"slices"
	"time"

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
// It holds the pods that have been written, so that a change to one pod costs one write.
type publisher map[string]publishedPod

// publishedPod is zero while a PodStatus has yet to be written or deleted.
type publishedPod struct {
	pod   *nodeclient.Pod
	stale bool
}

// publish marks the Node as stale before it writes the pods, and as live only afterwards.
func (p publisher) publish(ctx context.Context, step *reconcile.Step, s nodeclient.Snapshot) error {
	first, second := p.publishPods, publishNode
	if !s.Live {
		first, second = second, first
	}

	if err := first(ctx, step, s); err != nil {
		return err
	}

	return second(ctx, step, s)
}

func publishNode(ctx context.Context, step *reconcile.Step, s nodeclient.Snapshot) (err error) {
	if status := k8s.NewNodeStatus(s.NodeStatus()); s.Name == "" {
		_, err = remove(ctx, step, status.Metadata())
	} else {
		_, err = put(ctx, step, status, resource.Labels{})
	}

	return err
}

func (p publisher) publishPods(ctx context.Context, step *reconcile.Step, s nodeclient.Snapshot) error {
	var outdated []string

	for id := range p {
		if s.Pods[id] == nil {
			outdated = append(outdated, id)
		}
	}

	for id, pod := range s.Pods {
		if p[id] != (publishedPod{pod, !s.Live}) {
			outdated = append(outdated, id)
		}
	}

	slices.Sort(outdated)

	for i, id := range outdated {
		if (i+1)%batchSize == 0 {
			time.Sleep(batchPause)
		}

		if err := p.publishPod(ctx, step, id, publishedPod{s.Pods[id], !s.Live}); err != nil {
			return err
		}
	}

	return nil
}

func (p publisher) publishPod(ctx context.Context, step *reconcile.Step, id string, wanted publishedPod) error {
	p[id] = publishedPod{}

	if wanted.pod == nil {
		gone, err := remove(ctx, step, k8s.NewPodStatus(id, k8s.PodStatusSpec{}).Metadata())
		if gone {
			delete(p, id)
		}

		return err
	}

	status := k8s.NewPodStatus(id, wanted.pod.PodStatusSpec)
	status.TypedSpec().Stale = wanted.stale

	written, err := put(ctx, step, status, wanted.pod.Labels)
	if written {
		p[id] = wanted
	}

	return err
}

func put[S typed.DeepCopyable[S], E typed.Extension](ctx context.Context, step *reconcile.Step, output *typed.Resource[S, E], labels resource.Labels) (written bool, _ error) {
	spec := *output.TypedSpec()

	err := safe.WriterModify(ctx, step.Runtime(), output, func(current *typed.Resource[S, E]) error {
		*current.TypedSpec(), *current.Metadata().Labels() = spec, labels

		return nil
	})
	if !state.IsPhaseConflictError(err) {
		return err == nil, err
	}

	// An earlier resource with this ID is still being deleted.
	if gone, err := remove(ctx, step, output.Metadata()); !gone {
		return false, err
	}

	return put(ctx, step, output, labels)
}

// remove schedules another step if the resource must wait for another controller to remove its finalizer.
func remove(ctx context.Context, step *reconcile.Step, output resource.Pointer) (gone bool, _ error) {
	err := step.Runtime().Destroy(ctx, output)

	switch {
	case err == nil || state.IsNotFoundError(err):
		return true, nil
	case state.IsConflictError(err):
		step.After(pollInterval)
		_, err = step.Runtime().Teardown(ctx, output)
	}

	return false, err
}
