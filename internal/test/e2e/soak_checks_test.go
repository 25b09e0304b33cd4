//go:build linux && e2e

package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

// mayRun returns the settings that a node may run after a step, given the outcome that the client received.
func (s *soak) mayRun(step soakStep, wanted settings, outcome keelsonv1.Outcome) []settings {
	failed := outcome == keelsonv1.Outcome_OUTCOME_REFUSED || outcome == keelsonv1.Outcome_OUTCOME_ROLLED_BACK

	switch {
	case outcome == step.change.outcome:
		return []settings{wanted}
	case step.change.byHand && step.does(failsChange):
		return []settings{wanted} // it has been applied again
	case failed && step.does(failsChange):
		return []settings{s.now.settings}
	case outcome == keelsonv1.Outcome_OUTCOME_UNSPECIFIED && step.does(endsAgent):
		return []settings{s.now.settings, wanted}
	}

	require.Failf(s.t, "a wrong outcome", "%s, and not %s", outcomeName(outcome), outcomeName(step.change.outcome))

	return nil
}

// settle waits until the node is healthy with one of the allowed settings.
func (s *soak) settle(allowed ...settings) {
	var found revisionOf

	s.until(func() (err error) {
		found, err = s.check(allowed...)

		return err
	})

	if found != s.now {
		s.before, s.now = s.now, found
	}

	s.must(s.watch.firstError(s.pid))
}

// check returns the allowed settings that the node's files, its kubelet and its Node all agree on.
func (s *soak) check(allowed ...settings) (revisionOf, error) {
	files := s.configFiles()

	i := slices.IndexFunc(allowed, func(one settings) bool { return maps.Equal(files, s.filesOf(one)) })
	if i < 0 {
		return revisionOf{}, fmt.Errorf("the config directory is none of %+v: %q", allowed, files)
	}

	status, err := s.status()
	if err != nil {
		return revisionOf{}, err
	} else if !status.GetHealthy() {
		return revisionOf{}, fmt.Errorf("the status is %v", status)
	}

	found := revisionOf{allowed[i], status.GetRevision()}
	s.pid = int(status.GetKubelet().GetPid())

	return found, errors.Join(s.checkKubelet(found.settings), s.checkNode(found.settings), s.checkAgent(found.number))
}

// checkLeftovers runs after a change that included kubelet validation, which must have removed temporary files older than a minute.
func (s *soak) checkLeftovers(began time.Time) {
	require.Empty(s.t, s.sh(`find /tmp /var/lib/keelson \( -name 'keelson-vet-*' -o -name .kubelet.new \) ! -newermt @%d`, began.Add(-time.Minute).Unix()))
}

// configFiles leaves out hidden files, as the agent does.
func (s *soak) configFiles() map[string]string {
	dir, files := os.DirFS(s.Path("/etc/keelson")), map[string]string{}

	for _, pattern := range []string{"[^.]*.*", "patches/[^.]*"} {
		names, _ := fs.Glob(dir, pattern)

		for _, name := range names {
			text, _ := fs.ReadFile(dir, name)
			files[name] = string(text)
		}
	}

	return files
}

func (s *soak) checkKubelet(want settings) error {
	line, _ := os.ReadFile(s.Path(fmt.Sprintf("/proc/%d/cmdline", s.pid)))
	if !strings.Contains(string(line), "--node-ip="+s.Address.String()+"\x00") {
		return fmt.Errorf("the kubelet does not have the host's address: %q", line)
	}

	if manifests, _ := filepath.Glob(s.Path("/etc/kubernetes/manifests") + "/keelson_*"); len(manifests) > 0 != want.staticPod {
		return fmt.Errorf("the static pods are %q, for %+v", manifests, want)
	}

	served, err := s.rig.Configz(s.shortContext(), s.Name)
	if err == nil && (int(served.MaxPods) != want.pods || int(served.PodsPerCore) != want.pods) {
		err = fmt.Errorf("the kubelet has maxPods %d and podsPerCore %d, for %+v", served.MaxPods, served.PodsPerCore, want)
	}

	return err
}

// checkNode requires a heartbeat from the current kubelet, because a Node stays Ready for a while after its kubelet fails.
func (s *soak) checkNode(want settings) error {
	started, err := s.spec("service", "started")
	if err != nil {
		return err
	}

	since, err := time.Parse(time.RFC3339, started)
	if err != nil {
		return err
	}

	object := s.object()

	switch {
	case object.Labels["soak"] != strconv.Itoa(want.label) || object.Status.NodeInfo.KubeletVersion != "v"+want.version:
		return fmt.Errorf("the Node has the labels %v and kubelet %s, for %+v", object.Labels, object.Status.NodeInfo.KubeletVersion, want)
	case !slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue && !c.LastHeartbeatTime.Time.Before(since.Truncate(time.Second))
	}):
		return fmt.Errorf("the kubelet that started at %s has not reported Ready: %v", started, object.Status.Conditions)
	}

	return nil
}

// checkAgent fails while a change is in progress, or the agent has not caught up with the cluster.
func (s *soak) checkAgent(revision uint32) error {
	state, stateErr := s.spec(fmt.Sprint("revisions ", revision), "state")
	stale, staleErr := s.spec("node", "stale")

	if state != "active" || stale != "false" {
		return errors.Join(fmt.Errorf("revision %d is %q, and the agent's Node has stale: %s", revision, state, stale), stateErr, staleErr)
	}

	return nil
}

func (s *soak) spec(resource, field string) (string, error) {
	out, err := s.Run(s.ctx(), "keelson", strings.Fields("get "+resource+" -o jsonpath={.spec."+field+"}")...)

	return strings.TrimSpace(out), err
}

// shortContext limits a request that could hang on a dead connection, so that it is retried.
func (s *soak) shortContext() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
	s.t.Cleanup(cancel)

	return ctx
}
