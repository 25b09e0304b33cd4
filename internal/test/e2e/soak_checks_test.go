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

// mayRun gives what a node may run after a step, going by what the change's caller was told.
func (s *soak) mayRun(step soakStep, wanted settings, told keelsonv1.Outcome) []settings {
	failed := told == keelsonv1.Outcome_OUTCOME_REFUSED || told == keelsonv1.Outcome_OUTCOME_ROLLED_BACK

	switch {
	case told == step.change.outcome:
		return []settings{wanted}
	case step.change.byHand && step.does(failsChange):
		return []settings{wanted} // it has been applied again
	case failed && step.does(failsChange):
		return []settings{s.now.settings}
	case told == keelsonv1.Outcome_OUTCOME_UNSPECIFIED && step.does(endsAgent):
		return []settings{s.now.settings, wanted}
	}

	require.Failf(s.t, "a wrong outcome", "%s, and not %s", outcomeName(told), outcomeName(step.change.outcome))

	return nil
}

// settle waits until the node is well with one of the settings.
func (s *soak) settle(allowed ...settings) {
	var found revisionOf

	s.until(func() (err error) {
		found, err = s.check(allowed...)

		return err
	})

	if found != s.now {
		s.before, s.now = s.now, found
	}

	s.must(s.watch.verdict(s.pid))
}

// check gives the one of the settings that the node's files, its kubelet and its Node all have.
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

// checkLitter is for after a change that a kubelet has vetted. By then, what crashes left over a minute before it has to be gone.
func (s *soak) checkLitter(began time.Time) {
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

	served, err := s.rig.Configz(s.briefly(), s.Name)
	if err == nil && (int(served.MaxPods) != want.pods || int(served.PodsPerCore) != want.pods) {
		err = fmt.Errorf("the kubelet has maxPods %d and podsPerCore %d, for %+v", served.MaxPods, served.PodsPerCore, want)
	}

	return err
}

// checkNode takes only this kubelet's word for it: a Node stays Ready for a while whatever happens.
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

// checkAgent fails while a change is under way, or the agent has not caught up with the cluster.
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

// briefly bounds a request that a dead connection could swallow, so that it is made again.
func (s *soak) briefly() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), 5*time.Second)
	s.t.Cleanup(cancel)

	return ctx
}
