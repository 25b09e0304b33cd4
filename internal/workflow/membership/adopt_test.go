package membership

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	unitFile    = "/etc/systemd/system/kubelet.service"
	journalFile = "/var/lib/keelson/adoption.json"
	podsPath    = "/api/v1/pods"
)

// runKubeadmKubelet sets up the unit, the process and the files of a worker that kubeadm has joined.
func (n *testNode) runKubeadmKubelet(extraConfig string) {
	n.unitRunning = true
	n.api.addReadyNode("")
	n.api.objects.Store(podsPath, corev1.PodList{})
	n.issueCertificate("/srv/pki", time.Hour)
	n.write(unitFile, "kubeadm's")
	n.write(kubelet.ClientCAPath, "kubeadm's")
	n.write("/proc/self/cgroup", "0::/system.slice/keelson.service\n")
	n.write("/proc/42/cmdline", strings.Join([]string{"kubelet", "--config", n.root + "/srv/config.yaml", "--kubeconfig", n.root + "/srv/kubelet.conf", "--cert-dir", n.root + "/srv/pki", ""}, "\x00"))
	require.NoError(n.t, os.Symlink(n.root+"/bin/kubelet", n.root+"/proc/42/exe"))
	n.write("/srv/config.yaml", "{kind: KubeletConfiguration, rotateCertificates: true, maxPods: 77, "+extraConfig+"}")
	n.write("/srv/kubelet.conf", bootstrap.Info{Endpoint: n.api.URL, CA: n.api.ca}.Kubeconfig()+"users: [{name: kubelet}]")
}

func (n *testNode) adopt(dryRun bool) AdoptResult {
	defer synctest.Wait() // for Run's check of the journal

	return n.Adopt(n.timeout(), AdoptRequest{DryRun: dryRun}, ignoreProgress)
}

func (n *testNode) assertKubeadmHasTheHost() {
	n.t.Helper()
	assert.True(n.t, n.unitRunning)
	assert.Zero(n.t, nodestate.Read(n.t.Context(), n.State).Service.PID)
	assert.Nil(n.t, n.last)
	assert.Equal(n.t, "kubeadm's", n.read(unitFile))
	assert.Equal(n.t, "kubeadm's", n.read(kubelet.ClientCAPath))
	assert.NotContains(n.t, n.configFiles(), "config.yaml")
	assert.NotContains(n.t, n.configFiles(), adoptedPatch)
	assert.NoFileExists(n.t, n.root+journalFile)
}

func (n *testNode) adoptionStatus() string {
	status, err := safe.StateGetByID[*runtime.ControllerStatus](n.t.Context(), n.State, "config.Adoption")
	if err != nil {
		return ""
	}

	return status.TypedSpec().Message
}

func TestAdoptTransitions(t *testing.T) {
	for _, c := range []struct{ from, success, failure adoptState }{
		{inspecting, checking, refused},
		{checking, writingJournal, refused},
		{writingJournal, stoppingUnit, refused},
		{stoppingUnit, copyingIdentity, clearingConfig},
		{copyingIdentity, applyingConfig, clearingConfig},
		{applyingConfig, waitingForReady, clearingConfig},
		{waitingForReady, committing, clearingConfig},
		{committing, adopted, clearingConfig},
		{clearingConfig, restoringUnit, rollbackFailed},
		{restoringUnit, endingRollback, rollbackFailed},
		{endingRollback, rolledBack, rollbackFailed},
	} {
		assert.Equal(t, c.success, c.from.next(false, false), c.from)
		assert.Equal(t, c.failure, c.from.next(true, false), c.from)
		assert.NotNil(t, (&adopter{}).step(c.from), c.from)
	}

	assert.Equal(t, checking, inspecting.next(false, true))
	assert.Equal(t, dryRunPassed, checking.next(false, true))
	assert.Equal(t, refused, checking.next(true, true))
}

func TestAdopt(t *testing.T) {
	test(t, "success", func(t *testing.T, n *testNode) {
		n.runKubeadmKubelet("")
		n.unregistered = true // the fake kubelet would replace the certificate
		n.put(k8s.NewNodeStatus(k8s.NodeStatusSpec{Ready: true}))

		require.Equal(t, Result{Outcome: apply.Applied, Nodename: nodename}, n.adopt(false).Result)
		assert.Equal(t, []string{"systemctl stop", "systemctl daemon-reload", "probation"}, n.calls)
		assert.True(t, n.Unit.Masked())
		assert.True(t, n.lastRequest.Uninterruptible)
		assert.Contains(t, n.read("/etc/keelson/patches/00-adopted.yaml"), "maxPods: 77")
		assert.Equal(t, n.read("/srv/pki/kubelet-client-current.pem"), n.read(kubelet.CertDir+"/kubelet-client-current.pem"))
		assert.NoFileExists(t, n.root+journalFile)

		assert.Equal(t, Result{Outcome: apply.Unchanged, Nodename: nodename}, n.adopt(false).Result)
		assert.Contains(t, strings.Join(n.reset(true).NextSteps, "\n"), "kubelet.service.keelson-aside")
	})

	test(t, "the runtime overrides the file's cgroup driver", func(t *testing.T, n *testNode) {
		n.runKubeadmKubelet("cgroupDriver: cgroupfs")
		n.environment = plan.Environment{CgroupDriver: "systemd", DriverForKubelet: "systemd"}

		require.Equal(t, Result{Outcome: apply.Applied, Nodename: nodename}, n.adopt(false).Result)
		assert.Equal(t, "systemd", n.last.Settings.CgroupDriver)
	})

	test(t, "a flag that a later kubelet lacks", func(t *testing.T, n *testNode) {
		n.runKubeadmKubelet("")
		n.write("/proc/42/cmdline", n.read("/proc/42/cmdline")+"--containerd=/run/other.sock\x00")

		assert.Regexp(t, "containerd will block an upgrade: .* removed in 1.37", n.adopt(true).Warnings)
	})

	test(t, "labels of an earlier adoption", func(t *testing.T, n *testNode) {
		n.runKubeadmKubelet("")

		var node corev1.Node

		node.Labels = map[string]string{"rack": "a", "theirs": "b"}
		node.Annotations = map[string]string{"keelson.dev/owned": `{"labels": {"rack": "` + k8s.NodeMetadataID + `"}}`}
		n.api.objects.Store("/api/v1/nodes/"+nodename, node)

		require.Equal(t, apply.Applied, n.adopt(false).Outcome)
		assert.Equal(t, map[string]string{"rack": "a"}, n.last.NodeLabels())
	})

	test(t, "dry run", func(t *testing.T, n *testNode) {
		n.runKubeadmKubelet("")
		n.write("/proc/self/cgroup", "0::/user.slice\n")

		result := n.adopt(true)
		require.Equal(t, apply.Planned, result.Outcome, result.Message)
		assert.Len(t, result.Files, 2)
		assert.NotNil(t, result.Difference)
		assert.Contains(t, strings.Join(result.Warnings, ""), "does not start at boot")
		assert.Empty(t, n.calls)
		n.assertKubeadmHasTheHost()
	})
}

func TestAdoptRefusals(t *testing.T) {
	for want, setup := range map[string]func(*testNode){
		"already has a config": func(n *testNode) { n.write("/etc/keelson/config.yaml", "version: v1alpha1") },
		"launch.json":          func(n *testNode) { n.lastErr = errors.New("launch.json is damaged") },
		"is not running":       func(n *testNode) { n.unitRunning = false },
		"would be stopped":     func(n *testNode) { n.write("/srv/pods/web.yaml", "") },
		"has no Node":          func(n *testNode) { n.api.objects.Delete("/api/v1/nodes/" + nodename) },
		"may not list":         func(n *testNode) { n.api.objects.Store(podsPath, http.StatusForbidden) },
		"must be reachable":    func(n *testNode) { n.api.Close() },
		"preflight failed":     func(n *testNode) { n.reply = &apply.Event{Outcome: apply.Refused, Message: "preflight failed"} },
		"after the adoption": func(n *testNode) {
			n.write("/etc/keelson/patches/a.yaml", "machine: {kubelet: {extraConfig: {maxPods: 1}}}")
		},
		"does not start at boot": func(n *testNode) { n.write("/proc/self/cgroup", "0::/user.slice\n") },
		"is a directory":         func(n *testNode) { n.write(kubelet.ConfigPath+"/file", "") }, // it cannot be saved in the journal
		"systemctl unmask":       func(n *testNode) { _ = os.Remove(n.root + unitFile); _ = os.Symlink(os.DevNull, n.root+unitFile) },
	} {
		test(t, want, func(t *testing.T, n *testNode) {
			n.runKubeadmKubelet("staticPodPath: pods")
			setup(n)

			result := n.adopt(false)
			assert.Equal(t, apply.Refused, result.Outcome)
			assert.Contains(t, result.Message, want)
			assert.Empty(t, n.calls)
			assert.NoFileExists(t, n.root+journalFile)
		})
	}
}

func TestAdoptRefusesARestartThatWouldFailAPod(t *testing.T) {
	cpus := func(count string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(count)}
	}

	for name, c := range map[string]struct {
		cpus  string
		phase corev1.PodPhase
		want  string
	}{
		"too few free CPUs": {"4", corev1.PodRunning, "more CPUs than are still free, as these may: n/db;"},
		"enough free CPUs":  {"2", corev1.PodRunning, ""},
		"the pod has ended": {"4", corev1.PodSucceeded, ""},
	} {
		test(t, name, func(t *testing.T, n *testNode) {
			n.runKubeadmKubelet("cpuManagerPolicy: static, cpuManagerPolicyOptions: {full-pcpus-only: 'true'}, kubeReserved: {cpu: '1'}")
			n.api.objects.Store("/api/v1/nodes/"+nodename, corev1.Node{Status: corev1.NodeStatus{Capacity: cpus("8")}})
			n.api.objects.Store(podsPath, corev1.PodList{ListMeta: metav1.ListMeta{Continue: "2"}})
			n.api.objects.Store(podsPath+"2", corev1.PodList{Items: []corev1.Pod{{
				ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "db"},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: cpus(c.cpus)}}}},
				Status:     corev1.PodStatus{Phase: c.phase, QOSClass: corev1.PodQOSGuaranteed},
			}}})

			result := n.adopt(false)
			if c.want == "" {
				assert.Equal(t, apply.Applied, result.Outcome, result.Message)

				return
			}

			assert.Equal(t, apply.Refused, result.Outcome)
			assert.Contains(t, result.Message, c.want)
			assert.NotContains(t, result.Message, "--force")
			assert.Empty(t, n.calls)
		})
	}
}

func TestAdoptRollsBackAfterAFailedStep(t *testing.T) {
	for state, c := range map[adoptState]struct {
		setup func(*testNode)
		want  string
	}{
		stoppingUnit: {func(n *testNode) { n.fail["systemctl stop"] = true }, "injected failure"},
		copyingIdentity: {func(n *testNode) {
			n.write(kubelet.CertDir+"/kubelet-client-"+time.Now().Format("2006-01-02-15-04-05")+".pem/file", "")
		}, "kubelet-client-"},
		applyingConfig:  {func(n *testNode) { n.fail["probation"] = true }, "injected failure"},
		waitingForReady: {func(n *testNode) { n.notReady = true }, "no longer Ready: PLEG is not healthy"},
	} {
		test(t, string(state), func(t *testing.T, n *testNode) {
			n.runKubeadmKubelet("")
			n.write("/etc/keelson/patches/own.yaml", labelPatch)
			c.setup(n)

			result := n.adopt(false)
			assert.Equal(t, apply.RolledBack, result.Outcome)
			assert.Contains(t, result.Message, c.want)
			n.assertKubeadmHasTheHost()
			assert.Equal(t, []string{"own.yaml"}, n.configFiles())
		})
	}

	test(t, string(committing), func(t *testing.T, n *testNode) {
		n.runKubeadmKubelet("")
		a := n.adoptUntil(committing, "")

		// A directory that is not empty cannot be removed, so the rollback's last step fails too.
		require.NoError(t, os.Remove(n.root+journalFile))
		n.write(journalFile+"/file", "")
		require.ErrorContains(t, a.runFrom(t.Context(), committing), "The rollback also failed")
		assert.Equal(t, apply.Pending, a.Outcome)
		n.assertKubeadmHasTheHost()
	})
}

func TestAdoptRetriesAFailedRollback(t *testing.T) {
	for _, call := range []string{"supervisor stop", "supervisor forget", "systemctl start"} {
		test(t, call, func(t *testing.T, n *testNode) {
			n.runKubeadmKubelet("")
			n.fail["probation"], n.fail[call] = true, true

			result := n.adopt(false)
			assert.Equal(t, apply.Pending, result.Outcome)
			assert.Contains(t, result.Message, "The rollback also failed")
			assert.Contains(t, n.adoptionStatus(), "injected failure")
			assert.Equal(t, errBusy.Error(), n.adopt(false).Message)

			n.stopFailing()
			time.Sleep(time.Minute)
			synctest.Wait()
			n.assertKubeadmHasTheHost()
			assert.Empty(t, n.adoptionStatus())
		})
	}
}

// adoptUntil runs an adoption's steps up to, but not including, a state. The step failAt counts as failed.
func (n *testNode) adoptUntil(until, failAt adoptState) *adopter {
	a := &adopter{shared: n.shared, progress: ignoreProgress}
	for current := inspecting; current != until; current = current.next(current == failAt, false) {
		require.NoError(n.t, a.step(current)(n.t.Context()))
	}

	return a
}

func TestAdoptRecoversFromACrashBeforeEachStep(t *testing.T) {
	for state, failAt := range map[adoptState]adoptState{
		writingJournal: "", stoppingUnit: "", copyingIdentity: "", applyingConfig: "", waitingForReady: "", committing: "",
		clearingConfig: applyingConfig, restoringUnit: applyingConfig, endingRollback: applyingConfig,
	} {
		test(t, string(state), func(_ *testing.T, n *testNode) {
			n.runKubeadmKubelet("")
			n.stop()
			n.adoptUntil(state, failAt)
			n.start()
			n.assertKubeadmHasTheHost()
		})
	}
}

func TestAdoptionJournalFormat(t *testing.T) {
	test(t, "written", func(t *testing.T, n *testNode) {
		n.runKubeadmKubelet("")
		n.adoptUntil(stoppingUnit, "")
		assert.JSONEq(t, `{"unitHadOwnFile": true, "files": {"/etc/kubernetes/pki/ca.crt": {"data": "a3ViZWFkbSdz", "mode": 448}}}`, n.read(journalFile))
	})
}

func TestADamagedJournalLeavesOneKubelet(t *testing.T) {
	crashBefore := func(n *testNode, state adoptState) string {
		n.runKubeadmKubelet("")
		n.stop()
		n.adoptUntil(state, "")
		n.write(journalFile, "{")
		n.start()
		assert.Equal(n.t, "{", n.read(journalFile+".aside"))

		return strings.Join(xslices.Map(statedir.RepairsIn(n.StateDir).Recent(), statedir.Repair.Warning), "")
	}

	for _, state := range []adoptState{stoppingUnit, copyingIdentity, applyingConfig} {
		test(t, string(state), func(t *testing.T, n *testNode) {
			assert.Contains(t, crashBefore(n, state), "was abandoned")
			n.assertKubeadmHasTheHost()
		})
	}

	test(t, "without an adoption", func(t *testing.T, n *testNode) {
		n.stop()
		n.write(journalFile, "")
		n.start()
		assert.Empty(t, n.adoptionStatus())
		assert.Empty(t, n.calls)
	})

	test(t, "with a config", func(t *testing.T, n *testNode) {
		assert.Contains(t, crashBefore(n, committing), "Keelson goes on running the kubelet")
		assert.True(t, n.Unit.Masked())
		assert.Contains(t, n.configFiles(), "config.yaml")
		assert.NoFileExists(t, n.root+journalFile)
	})
}
