package nodecheck

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

const (
	// canaryFile must not start with "keelson_": the supervisor removes such files unless the config has their pods.
	canaryFile = "keelson-canary.json"
	// canaryTimeout limits the start and the removal of a canary, each.
	canaryTimeout = 45 * time.Second
	// sparePodSlots is how many slots must be free. The kubelet would preempt a pod to admit a static one, and
	// the scheduler may place more pods before it has seen the canary.
	sparePodSlots = 5
)

// RemoveCanary removes the manifest of a canary that an agent left behind when it was killed.
func (Node) RemoveCanary() error {
	return errors.Join(fsutil.Remove(filepath.Join(kubelet.ManifestsDir, canaryFile)), fsutil.Remove(filepath.Join(kubelet.PrivateManifestsDir, canaryFile)))
}

// canary is a pod that runs the sandbox image, so that nothing is pulled, and requests nothing.
type canary struct {
	target

	// id is <namespace>/<name>. It is never reused, so that the kubelet need not wait for an earlier canary to end.
	id      string
	image   string
	runtime cri.Info
}

func (t target) checkNewPod(ctx context.Context) Result {
	c := canary{target: t, id: nodestate.CanaryPrefix + strings.ToLower(rand.Text()[:6])}

	sandboxes, err := cri.Sandboxes(ctx, t.RuntimeEndpoint())
	if err == nil {
		c.runtime, err = cri.Inspect(ctx, t.RuntimeEndpoint())
	}

	var image cri.SandboxImage
	if err == nil {
		image, err = cri.FindSandboxImage(ctx, t.RuntimeEndpoint(), c.runtime)
	}

	if image.Present {
		c.image = image.Name
	} else if image.AnyPinned {
		// containerd 2 names the image only in a sandbox, and there is none. If this fails, so does the weaker check.
		c.image, _ = c.trySandbox(ctx, c.id+"-image", true)
	}

	switch {
	case err != nil:
		return failed("containerd: %w", err)
	case c.image == "" && len(sandboxes) == 0 && !image.AnyPinned:
		return limited(skipped("no pod was started, because containerd may not have pulled its sandbox image yet"))
	case c.image == "":
		return c.runSandboxOnly(ctx, "containerd's sandbox image was not found")
	}

	if obstacle := t.canaryObstacle(nodestate.Read(ctx, t.State).WithPods(ctx, t.State), sandboxes, t.checkPodSources(ctx)); obstacle != "" {
		return c.runSandboxOnly(ctx, obstacle)
	}

	return c.run(ctx)
}

func limited(r Result) Result {
	r.Limited = true

	return r
}

// canaryObstacle returns why a static pod must not be started now, or "".
func (t target) canaryObstacle(s nodestate.Snapshot, sandboxes map[string]cri.Sandbox, sources Result) string {
	slots, taken := int(t.Settings.MaxPods), map[string]bool{}
	cpus, _ := strconv.Atoi(s.Node.Capacity["cpu"])

	if perCore := int(t.Settings.PodsPerCore) * cmp.Or(cpus, runtime.NumCPU()); perCore > 0 {
		slots = min(slots, perCore)
	}

	for id, pod := range s.Pods {
		if !nodestate.Ended(pod) {
			taken[id] = true
		}
	}

	for id, sandbox := range sandboxes {
		if sandbox.Ready {
			taken[id] = true
		}
	}

	// The kubelet removes no pod until it has read every source, so in the last two cases a canary would stay.
	switch {
	case t.Settings.StaticPodPath == "":
		return "the kubelet reads no static pods (disableManifestsDirectory)"
	case slots-len(taken) < sparePodSlots:
		return fmt.Sprintf("%d of the node's %d pod slots are taken", len(taken), slots)
	case t.Registers() && !s.Connected():
		return "the node is not connected to the API server"
	case sources.Failed():
		return "a pod source cannot be read"
	default:
		return ""
	}
}

// runSandboxOnly is the weaker check. It preempts nothing, but none of the kubelet's settings apply to it.
func (c canary) runSandboxOnly(ctx context.Context, obstacle string) Result {
	const format = "no canary pod was started, because %s; instead, containerd started a sandbox%s, which does not test the kubelet's settings"

	// Some network plugins refuse a pod that the API server does not know, so this failure proves nothing.
	if c.runtime.NetworkFault == "" {
		if _, err := c.trySandbox(ctx, c.id, false); err == nil {
			return limited(ok(format, obstacle, ""))
		}
	}

	if _, err := c.trySandbox(ctx, c.id+"-host", true); err != nil {
		return failed("containerd could not start and remove a sandbox: %w", err)
	}

	return limited(ok(format, obstacle, " on the host's network"))
}

func (c canary) trySandbox(ctx context.Context, id string, hostNetwork bool) (image string, _ error) {
	ctx, cancel := clock.WithTimeout(ctx, canaryTimeout)
	defer cancel()

	image, err := cri.TrySandbox(ctx, c.RuntimeEndpoint(), id, c.runtime, hostNetwork)
	if err != nil && ctx.Err() != nil {
		return "", clock.Timeoutf("it had not done so after %s", canaryTimeout)
	}

	return image, err
}

func (c canary) manifest() []byte {
	namespace, name, _ := strings.Cut(c.id, "/")

	data, _ := json.Marshal(corev1.Pod{ // cannot fail: it has only strings, numbers and bools
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PodSpec{
			HostNetwork: c.runtime.NetworkFault != "", TerminationGracePeriodSeconds: new(int64(1)),
			Containers: []corev1.Container{{Name: "canary", Image: c.image, ImagePullPolicy: corev1.PullNever}},
		},
	})

	return data
}

func (c canary) run(ctx context.Context) Result {
	began, file := time.Now(), filepath.Join(c.Settings.StaticPodPath, canaryFile)
	startErr := c.start(ctx, file)
	took := time.Since(began).Round(10 * time.Millisecond)

	if err := fsutil.Remove(file); err != nil {
		return failed("the canary pod could not be removed: %w", err)
	} else if startErr != nil {
		return failed("a new pod did not start: %w", startErr)
	} else if err := await(ctx, c.isGone); err != nil {
		return failed("a deleted pod was not removed: %w", err)
	}

	// The kubelet would collect the stopped sandbox within a minute, or at its next start, which that would delay.
	_ = cri.RemovePod(ctx, c.RuntimeEndpoint(), c.fullID())

	if c.runtime.NetworkFault != "" {
		return limited(ok("a canary pod started in %s and was removed, but on the host's network, because the node has no pod network", took))
	}

	return ok("a canary pod started in %s with its own network, and was removed", took)
}

// fullID has the suffix that the kubelet adds to the name of a static pod.
func (c canary) fullID() string { return c.id + "-" + c.Nodename() }

// start needs no check of the pod's address: containerd fails a sandbox that gets none.
func (c canary) start(ctx context.Context, file string) error {
	offset := c.Log.Size()
	if _, err := fsutil.WriteFile(file, c.manifest(), 0o600); err != nil {
		return err
	}

	return await(ctx, func(ctx context.Context) (bool, error) {
		if sandboxes, _ := cri.Sandboxes(ctx, c.RuntimeEndpoint()); sandboxes[c.fullID()].Containers["canary"].Running {
			return true, nil
		} else if logged := logformat.PodError(c.Log.Recent(offset), time.Time{}, filepath.Base(c.id), file); logged != "" {
			return true, errors.New(rootError(logged))
		}

		return false, nil
	})
}

// isGone also waits for the mirror pod, which takes a slot in the scheduler's count.
func (c canary) isGone(ctx context.Context) (bool, error) {
	if mirror, err := safe.StateGetByID[*k8s.PodStatus](ctx, c.State, c.fullID()); err == nil && !mirror.TypedSpec().Stale {
		return false, nil
	}

	sandboxes, err := cri.Sandboxes(ctx, c.RuntimeEndpoint())

	return err == nil && !sandboxes[c.fullID()].Ready, nil
}

func await(ctx context.Context, done func(context.Context) (bool, error)) error {
	ctx, cancel := clock.WithTimeout(ctx, canaryTimeout)
	defer cancel()

	for ctx.Err() == nil {
		began := time.Now()
		if isDone, err := done(ctx); isDone {
			return err
		}

		// On a slow host, constant polling would take the CPU that the pod needs.
		clock.Sleep(ctx, max(100*time.Millisecond, 2*time.Since(began)))
	}

	return clock.Timeoutf("the kubelet had not done so after %s; see `keelson logs`", canaryTimeout)
}

// rootError drops the layers that the kubelet wraps around an error from containerd.
func rootError(logged string) string {
	if _, cause, found := strings.Cut(logged, "desc = "); found {
		logged = strings.TrimSuffix(strings.ReplaceAll(cause, `\"`, `"`), `"`)
	}

	return fmt.Sprintf("%.600s", logged)
}
