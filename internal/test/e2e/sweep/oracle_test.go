//go:build linux && sweep

package sweep_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

const (
	// patience is how long a job may take. Only a harmed node takes that long.
	patience = time.Minute
	// maxWriteRate is in writes to the Node and its Lease per second. The default is about 0.1.
	maxWriteRate = 5
	plantedText  = "another program's data\n"
)

// oracle checks whether a node does its jobs, without asking Keelson.
type oracle struct {
	*host

	// last is the pod that the previous check started. The next check deletes it while it starts
	// another, which takes half the time of doing both to one pod.
	last    *corev1.Pod
	started int
}

// newOracle plants the files and starts the pods. It returns an error unless the node passes every check.
func newOracle(ctx context.Context, h *host) (*oracle, error) {
	for _, path := range plantedFiles() {
		if err := h.WriteFile(path, []byte(plantedText), 0o644); err != nil {
			return nil, err
		}
	}

	o := &oracle{host: h}

	var (
		group  sync.WaitGroup
		podErr error
	)

	group.Go(func() { o.last, podErr = o.startPod(ctx) })
	err := h.startResidents(ctx)
	group.Wait()

	if err := errors.Join(err, podErr); err != nil {
		return nil, err
	}

	if found := o.check(ctx, nil, 0); len(found) > 0 {
		return nil, fmt.Errorf("the node fails before any change: %v", found)
	}

	return o, nil
}

// findings collects the jobs that failed in concurrent checks.
type findings struct {
	mu  sync.Mutex
	all []finding
}

func (f *findings) add(j job, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()

	if err != nil {
		f.all = append(f.all, finding{j, strings.ReplaceAll(err.Error(), "\n", "; ")})
	}
}

// check returns the jobs that fail, after watching the node for the given time.
// It does not wait for the jobs in off to recover.
func (o *oracle) check(ctx context.Context, off []job, watch time.Duration) []finding {
	var found findings

	began := time.Now()
	requests, err := o.rig.Cluster.RequestsDuring(o.Name, "kubelet", func() {
		if watch > 0 {
			o.watch(ctx, watch, &found)
		}

		if len(found.all) == 0 {
			o.checkPods(ctx, off, &found)
			found.add(jobNode, eventually(ctx, o.nodeIsSteady))
			found.add(jobFiles, o.filesAreIntact())
		}
	})
	found.add(jobWriteRate, errors.Join(err, checkWriteRate(requests, time.Since(began))))

	return found.all
}

// watch returns early if the Node, once steady, does not stay so, or a planted file changes.
func (o *oracle) watch(ctx context.Context, duration time.Duration, found *findings) {
	end := time.Now().Add(duration)

	// A kubelet that has just started may report NotReady for a moment.
	found.add(jobNode, eventually(ctx, o.nodeIsSteady))

	_ = sandbox.Poll(ctx, time.Second, func() error {
		if len(found.all) > 0 || time.Now().After(end) {
			return nil
		}

		found.add(jobNode, o.nodeIsSteady(ctx))
		found.add(jobFiles, o.filesAreIntact())

		return errors.New("still watching")
	})
}

func (o *oracle) checkPods(ctx context.Context, off []job, found *findings) {
	old := o.last
	_, container, _ := strings.Cut(old.Status.ContainerStatuses[0].ContainerID, "://")
	found.add(jobOldPods, o.stillRuns(ctx, []string{container}))

	var group sync.WaitGroup

	group.Go(func() { found.add(jobDeletion, o.deletePod(ctx, old.Name)) })

	pod, err := o.startPod(ctx)
	found.add(jobNewPod, err)

	if err == nil {
		o.last = pod

		for j, works := range map[job]func(context.Context) error{jobLogs: o.logsWork, jobExec: o.execWorks} {
			group.Go(func() {
				if slices.Contains(off, j) {
					found.add(j, once(ctx, works))
				} else {
					found.add(j, eventually(ctx, works))
				}
			})
		}
	}

	group.Wait()
	// By now the kubelet has handled a new pod, so it has also admitted or rejected the old ones.
	found.add(jobOldPods, errors.Join(eventually(ctx, o.residentsReady), o.stillRuns(ctx, o.containers)))
}

func (o *oracle) startPod(ctx context.Context) (pod *corev1.Pod, err error) {
	o.started++
	name := fmt.Sprint(o.Name, "-new-", o.started)

	if _, err := o.pods().Create(ctx, newPod(name, o.Name), metav1.CreateOptions{}); err != nil {
		return nil, err
	}

	err = eventually(ctx, func(ctx context.Context) (err error) {
		pod, err = o.readyPod(ctx, name)

		return err
	})

	return pod, err
}

func (o *oracle) deletePod(ctx context.Context, name string) error {
	if err := o.pods().Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return err
	}

	return eventually(ctx, func(ctx context.Context) error { return o.podIsGone(ctx, name) })
}

func (o *oracle) logsWork(ctx context.Context) error { return greets(o.logs(ctx, o.last.Name)) }

func (o *oracle) execWorks(ctx context.Context) error {
	return greets(o.exec(ctx, o.last.Name, "echo", greeting))
}

func greets(output string, err error) error {
	if err == nil && !strings.Contains(output, greeting) {
		return fmt.Errorf("the output is %q", output)
	}

	return err
}

// nodeIsSteady returns an error unless the Node is Ready, under no pressure, and without taints.
func (o *oracle) nodeIsSteady(ctx context.Context) error {
	node, err := o.rig.Cluster.Core().Nodes().Get(ctx, o.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}

	for _, c := range node.Status.Conditions {
		ready, pressure := c.Type == corev1.NodeReady, strings.HasSuffix(string(c.Type), "Pressure")
		if ready && c.Status != corev1.ConditionTrue || pressure && c.Status == corev1.ConditionTrue {
			return fmt.Errorf("%s is %s: %s", c.Type, c.Status, c.Message)
		}
	}

	if len(node.Spec.Taints) > 0 || node.Spec.Unschedulable {
		return fmt.Errorf("the Node takes no new pods: %s", toJSON(node.Spec))
	}

	return nil
}

func (o *oracle) filesAreIntact() error {
	for _, path := range plantedFiles() {
		if text, _ := os.ReadFile(o.Path(path)); string(text) != plantedText {
			return fmt.Errorf("%s is changed or gone", path)
		}
	}

	return nil
}

func checkWriteRate(requests []string, window time.Duration) error {
	write := regexp.MustCompile(`^(patch|update) .*/(nodes|leases)/`)
	writes := len(slices.DeleteFunc(requests, func(request string) bool { return !write.MatchString(request) }))

	// The extra second allows for the writes of a kubelet that is starting.
	if float64(writes) > maxWriteRate*(window.Seconds()+1) {
		return fmt.Errorf("the kubelet wrote its Node and Lease %d times in %.1f s", writes, window.Seconds())
	}

	return nil
}

func once(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	return check(ctx)
}

func eventually(ctx context.Context, check func(context.Context) error) error {
	return once(ctx, func(ctx context.Context) error { return rig.Until(ctx, func() error { return check(ctx) }) })
}
