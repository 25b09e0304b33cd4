//go:build linux && sweep

package sweep_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

const (
	// commandTimeout allows for a failed probation and a slow rollback.
	commandTimeout = 5 * time.Minute
	// hostMemory protects the machine from a setting that makes the kubelet grow without limit.
	hostMemory = 1 << 30
)

// host is a test host with Keelson.
type host struct {
	*rig.Node

	rig *rig.Rig
	// residents are the pods that run throughout, and containers are their containers and sandboxes.
	residents  []*corev1.Pod
	containers []string
}

// bootHost returns a host with the base config, on which neither containerd nor the agent runs yet.
func bootHost(ctx context.Context, r *rig.Rig, name string) (*host, error) {
	node, err := r.NewNode(ctx, sandbox.HostOptions{Name: name, NoContainerd: true})
	if err != nil {
		return nil, err
	}

	return &host{Node: node, rig: r, residents: residentPods(name)}, errors.Join(node.LimitMemory(hostMemory), node.WriteConfig("config.yaml", r.Config()))
}

// start returns once the first revision is committed, so that there is one to roll back to.
func (h *host) start(ctx context.Context) error {
	if err := h.StartContainerd(ctx); err != nil {
		return err
	}

	if err := h.StartAgent(ctx); err != nil {
		return err
	}

	return rig.Until(ctx, func() error {
		if answer := h.keelson(ctx, "apply"); !answer.Outcome.kept() {
			return fmt.Errorf("the first config is not committed: %s %s", answer.Outcome, answer.Message)
		}

		return nil
	})
}

// remove closes the host, and deletes its objects so that the control plane stops working on them.
func (h *host) remove(ctx context.Context) error {
	return errors.Join(
		h.Close(),
		h.pods().DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{FieldSelector: "spec.nodeName=" + h.Name}),
		h.rig.Cluster.Core().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "metadata.name=" + h.Name}),
	)
}

// answer is the output of a command that changes the config.
type answer struct {
	Outcome outcome
	Message string
	// Plan is nil if the change was refused as invalid, before it was compared with the active revision.
	Plan *struct{}

	took time.Duration
}

// keelson returns no outcome, and the error as the message, if the command printed none.
func (h *host) keelson(ctx context.Context, args ...string) (a answer) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()

	began := time.Now()

	out, runErr := h.Run(ctx, "keelson", append(args, "-o", "json")...)
	if err := json.Unmarshal([]byte(out), &a); err != nil {
		a.Message = errors.Join(runErr, err).Error()
	}

	a.took = time.Since(began)

	return a
}

// patch always uses the same name, so that each patch replaces the one before.
func (h *host) patch(ctx context.Context, patch string) answer {
	return h.keelson(ctx, "patch", "--name", "sweep", "-p", patch)
}

func (h *host) deletePatch(ctx context.Context) answer {
	return h.keelson(ctx, "patch", "--name", "sweep", "--delete")
}

// runningContainers asks containerd, because a pod's status can be stale or miss a restart.
func (h *host) runningContainers(ctx context.Context) (ids []string, err error) {
	out, err := h.Run(ctx, "ctr", "-n", "k8s.io", "tasks", "ls")

	for line := range strings.Lines(out) {
		if columns := strings.Fields(line); len(columns) == 3 && columns[2] == "RUNNING" {
			ids = append(ids, columns[0])
		}
	}

	return ids, err
}

// awaitContainers waits until containerd runs the sandbox and the one container of each pod, and returns their IDs.
func (h *host) awaitContainers(ctx context.Context, pods ...string) (ids []string, err error) {
	args := []string{"-n", "k8s.io", "containers", "ls", "-q"}
	for _, pod := range pods {
		args = append(args, `labels."io.kubernetes.pod.name"==`+pod)
	}

	err = rig.Until(ctx, func() error {
		out, listErr := h.Run(ctx, "ctr", args...)
		running, err := h.runningContainers(ctx)

		ids = slices.DeleteFunc(strings.Fields(out), func(id string) bool { return !slices.Contains(running, id) })
		if len(ids) != 2*len(pods) {
			err = errors.Join(err, fmt.Errorf("pods %v have %d running containers and sandboxes", pods, len(ids)))
		}

		return errors.Join(listErr, err)
	})

	return ids, err
}

func (h *host) stillRuns(ctx context.Context, containers []string) error {
	running, err := h.runningContainers(ctx)
	if err != nil {
		return err
	}

	if stopped := slices.DeleteFunc(slices.Clone(containers), func(id string) bool { return slices.Contains(running, id) }); len(stopped) > 0 {
		return fmt.Errorf("%d of %d containers and sandboxes have stopped", len(stopped), len(containers))
	}

	return nil
}
