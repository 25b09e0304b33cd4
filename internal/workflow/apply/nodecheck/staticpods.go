package nodecheck

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/platform/cri"
)

// manifest is a file in the directory of static pods, whoever wrote it.
type manifest struct {
	file     string
	modified time.Time
	// pod has no name if the file is not a Pod.
	pod corev1.Pod
	// slowdown extends the pod's times to stop and start.
	slowdown clock.Slowdown
}

func (t target) manifests() (found []manifest) {
	entries, _ := os.ReadDir(t.Settings.StaticPodPath) // checkPodSources reports the error

	for _, entry := range entries {
		m := manifest{file: filepath.Join(t.Settings.StaticPodPath, entry.Name())}

		info, err := os.Stat(m.file)
		if err != nil || !info.Mode().IsRegular() || strings.HasPrefix(entry.Name(), ".") || entry.Name() == canaryFile {
			continue
		}

		m.pod, m.modified = readPod(m.file), info.ModTime()
		found = append(found, m)
	}

	return found
}

// readPod returns the zero Pod for a file that is not one. Like the kubelet, it does not pass JSON through
// the YAML parser, which needs twenty times the file's size in memory.
func readPod(file string) (pod corev1.Pod) {
	data, _ := os.ReadFile(file)
	if data, err := yaml.ToJSON(data); err != nil || json.Unmarshal(data, &pod) != nil || pod.Kind != "Pod" {
		return corev1.Pod{}
	}

	return pod
}

// id is the pod's <namespace>/<name> as the manifest has it, or else the file's name.
func (m manifest) id() string {
	if m.pod.Name == "" {
		return filepath.Base(m.file)
	}

	return cmp.Or(m.pod.Namespace, "default") + "/" + m.pod.Name
}

// stopTime is how long the pod of an earlier manifest may take to stop.
func (m manifest) stopTime() time.Duration {
	return time.Duration(ptr.Deref(m.pod.Spec.TerminationGracePeriodSeconds, 30))*time.Second + 5*time.Second
}

func (m manifest) startTimeout() time.Duration { return m.stopTime() + time.Minute }

// staticPodChecks has one check for each pod, so that one that was already failing does not hide another.
func (t target) staticPodChecks() (checks []Check) {
	for _, m := range t.manifests() {
		checks = append(checks, Check{Name: "static-pod/" + m.id(), Grace: m.startTimeout(), Run: func(ctx context.Context) Result {
			sandboxes, err := cri.Sandboxes(ctx, t.RuntimeEndpoint())
			if err != nil {
				return failed("containerd: %w", err)
			}

			m.slowdown = clock.SlowdownOf(ctx)

			return t.checkStaticPod(m, sandboxes, func() []logformat.Entry { return t.Log.Recent(0) })
		}})
	}

	return checks
}

func (t target) checkStaticPod(m manifest, sandboxes map[string]cri.Sandbox, log func() []logformat.Entry) Result {
	id := m.id() + "-" + t.Nodename()

	result := m.compare(sandboxes[id], time.Now())
	if result.Failed() {
		if logged := logformat.PodError(log(), m.modified, m.file, filepath.Base(id)); logged != "" {
			return failed("it is not running: %s", rootError(logged))
		}
	}

	result.Pending = result.Pending && !m.slowdown.Exceeds(time.Since(m.modified), m.startTimeout())

	return result
}

// compare decides from the runtime's view whether the pod runs.
func (m manifest) compare(sandbox cri.Sandbox, now time.Time) Result {
	// stableAfter is how long a restarted container has to run, since one in a crash loop also runs for a moment.
	const stableAfter = 10 * time.Second

	// If the pod of an earlier manifest outlasts its stopTime, the edit has changed nothing for the kubelet.
	switch age := now.Sub(m.modified); {
	case m.pod.Name == "":
		return failed("%s is not a valid Pod; correct or remove it", m.file)
	case sandbox.Created.IsZero() || sandbox.Created.Before(m.modified) && age >= 0 && !m.slowdown.Exceeds(age, m.stopTime()):
		return pending("the kubelet has not started it; see `keelson logs`")
	}

	for _, container := range m.pod.Spec.Containers {
		switch c := sandbox.Containers[container.Name]; {
		case c.Exited && cmp.Or(m.pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) != corev1.RestartPolicyAlways:
		case c.Exited:
			return pending("its container %s has exited; see its log", container.Name)
		case !c.Running:
			return pending("its container %s has not started; see `keelson logs`", container.Name)
		case c.Restarts > 0 && now.Sub(c.Created) < stableAfter:
			return pending("its container %s has just been restarted; see its log", container.Name)
		}
	}

	return ok("it is running")
}

// StaticPodWarnings has a line for each static pod that has an error, or has had time to start and is not running.
func (n Node) StaticPodWarnings(ctx context.Context) (warnings []string) {
	t, err := n.target()
	if err != nil {
		return nil
	}

	// The status must not wait for a slow containerd.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()

	sandboxes := sync.OnceValues(func() (map[string]cri.Sandbox, error) { return cri.Sandboxes(ctx, t.RuntimeEndpoint()) })
	log := sync.OnceValue(func() []logformat.Entry { return t.Log.Recent(0) })

	for _, m := range t.manifests() {
		running, err := sandboxes()
		if err != nil {
			return nil // the status reports containerd itself
		}

		m.slowdown = clock.SlowdownOf(ctx)
		if result := t.checkStaticPod(m, running, log); result.Failed() && !result.Pending {
			warnings = append(warnings, fmt.Sprintf("static pod %s: %s", m.id(), result.Message))
		}
	}

	return warnings
}
