//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// change makes a patch that must be applied, and returns all that the command printed.
func (n *node) change(name, patch string, options ...string) string {
	n.t.Helper()

	return n.sh("keelson patch --name %s -p %s %s 2>&1", name, quoted(patch), strings.Join(options, " "))
}

// rollsBack makes a patch that must be rolled back, and checks that the command and the status say why.
func (n *node) rollsBack(patch, why string, options ...string) {
	n.t.Helper()

	out := n.fails("keelson patch --name bad -p " + quoted(patch) + " " + strings.Join(options, " "))
	assert.Regexp(n.t, `(?s)is active again.*`+why, out)
	n.healthy()
	assert.Regexp(n.t, why, n.sh("keelson status"))
}

// inBackground starts a command, whose output and exit code then go to /run/NAME.
func (n *node) inBackground(name, line string) {
	n.sh("systemd-run --unit=%s --property=StandardOutput=file:/run/%[1]s --property=StandardError=inherit bash -c %s", name, quoted(line+"; echo exit code $$?"))
}

// podNames lists the node's pods as the API server has them, with their phases.
func (n *node) podNames() (names []string) {
	n.t.Helper()

	list, err := n.rig.Cluster.Core().Pods("").List(n.ctx(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name})
	n.must(err)

	for _, pod := range list.Items {
		names = append(names, pod.Name+" "+string(pod.Status.Phase))
	}

	return names
}

// doesItsJob checks from the cluster's side that a new pod runs, serves logs and exec, and goes when it is deleted.
func (n *node) doesItsJob() {
	n.t.Helper()

	pod, err := n.rig.RunPod(n.ctx(), n.appPod("new", "new"))
	n.must(err)
	n.sh("export KUBECONFIG=%s; kubectl logs %s; kubectl exec %[2]s -- true; kubectl delete pod %[2]s", n.rig.Cluster.Kubeconfig, pod.Name)
}

func TestAChangeThatBreaksANodeCheckIsRolledBack(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "checks"})
	n.join()
	n.runPod()
	containers := n.containers(n.Name)

	t.Log("The checks run on demand, and leave nothing behind")
	n.prints("keelson doctor --canary | grep heartbeat", "ok ")
	assert.Regexp(t, `ok +new-pod +a canary pod started in \S+ with its own network, and was removed\nok +kubelet-api .*\nok +heartbeat .*\nok +pod-sources .*\nok +ready-pods +1 of 1`,
		n.sh("keelson doctor --canary || true"))
	assert.Equal(t, []string{n.Name + " Running"}, n.podNames())
	assert.Empty(t, n.sh("ls -A /etc/kubernetes/manifests"))

	t.Log("The kubelet stays healthy with each of these, but the node cannot do its work")
	n.rollsBack(underKubelet("extraConfig: {podPidsLimit: 1}"), "the node check new-pod failed: a new pod did not start: .*failed to create containerd task", "--force")
	n.rollsBack(underKubelet("extraConfig: {address: 127.0.0.1}"), "the node check kubelet-api failed: kubectl logs and exec cannot reach the kubelet at "+n.Address.String()+":10250")
	n.rollsBack(underHost("staticPodListURL: 'http://127.0.0.1:1/pods'"), "the node check pod-sources failed: .*deleted pods stay Terminating")

	n.doesItsJob()
	assert.Equal(t, containers, n.containers(n.Name))
	assert.Equal(t, []string{n.Name + " Running"}, n.podNames())
}

func TestWhatWasAlreadyBrokenIsOnlyReported(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "broken"})
	n.join()

	t.Log("A new static pod that does not run is kept, and its error is shown")
	assert.Regexp(t, `the new node check static-pod/default/typo failed: it is not running: .*ErrImageNeverPull`,
		n.change("pod", "machine: {pods: ["+strings.Replace(staticPod("typo"), sandbox.Image, "localhost/absent", 1)+"]}"))
	assert.Regexp(t, `Warning: static pod default/typo: .*ErrImageNeverPull`, n.sh("keelson status"))
	assert.NotContains(t, n.change("pod", "machine: {pods: ["+staticPod("typo")+"]}"), "node check static-pod")
	assert.NotContains(t, n.sh("keelson status"), "static pod")

	t.Log("A network plugin that broke before the change is not the change's fault")
	n.sh(`sed -i s/host-local/absent/ /etc/cni/net.d/*`)
	n.prints("keelson doctor --canary | grep new-pod", "failed")

	// A new agent does not know that yet. It also removes a canary that a killed one has left behind.
	n.sh("touch /etc/kubernetes/manifests/keelson-canary.json; systemctl restart %s", rig.Unit)
	n.prints("ls /etc/kubernetes/manifests | grep -c canary", "0")
	assert.Regexp(t, `(?s)fails without the change too.*new-pod failed, as it did before the change: .*absent`, n.change("pods", underKubelet("extraConfig: {maxPods: 50}")))
	n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.MaxPods == 50 })
}

// Each case runs until a check's grace period ends.
func TestPodsThatWorkedMustStillWork(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "still"})
	n.write("patches/pod.yaml", "machine: {pods: ["+staticPod("static")+"]}")
	n.join()

	// The probe stands for any pod that depends on a setting of the kubelet.
	pod := rig.NewPod(n.Name, n.Name)
	pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 30, FailureThreshold: 1, ProbeHandler: corev1.ProbeHandler{
		Exec: &corev1.ExecAction{Command: []string{"sh", "-c", "! grep -q 'maxPods: 77' /host/kubelet.yaml"}},
	}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "host", MountPath: "/host"}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/etc/kubernetes"}}}}
	_, err := n.rig.RunPod(n.ctx(), pod)
	n.must(err)
	n.prints("keelson get pods | grep -c 'Running *true'", "2")

	n.rollsBack(underKubelet("extraConfig: {maxPods: 77}")+"\n---\n"+underHost("probation: 10s"), "the node check ready-pods failed: these pods are no longer Ready: default/"+n.Name)
	n.prints("keelson get pods | grep -c 'Running *true'", "2")

	out := n.fails("keelson patch --name pod -p " + quoted("machine: {pods: ["+strings.Replace(staticPod("static"), "imagePullPolicy", "command: [absent], imagePullPolicy", 1)+"]}"))
	assert.Regexp(t, `(?s)is active again.*the node check static-pod/default/static failed: it is not running`, out)
	n.runs("static-"+n.Name, 2)
}

func TestAChangeCannotWeakenItsProbation(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "strict"})
	n.hostConfig(`checks: {
  health: {url: "http://127.0.0.1:10248/healthz"},
  slow: {command: [sh, -c, "echo still going; sleep 600"], timeout: 200ms, required: false}}`)
	n.join()

	t.Log("The operator's checks apply to the change that deletes them")
	assert.Regexp(t, `ok +custom/health +it answers 200 OK\nwarning +custom/slow +it did not end in 200ms: still going`, n.sh("keelson doctor --canary || true"))
	n.rollsBack(underKubelet("extraConfig: {healthzPort: 10249}")+"\n---\n"+underHost("checks: {$patch: delete}"), "the node check custom/health failed: .*connection refused")

	t.Log("A rollback ends a long probation at once")
	n.inBackground("long", "keelson patch --name long -p "+quoted(underKubelet("extraConfig: {maxPods: 50}")+"\n---\n"+underHost("probation: 24h")))
	n.prints("keelson history", "stay healthy for 24h")
	assert.Contains(t, n.sh("keelson rollback"), "Revision 1 is active")
	n.prints("cat /run/long", "it was cancelled by root\nexit code 1")

	t.Log("A change gets the longer of the two probations")
	n.hostConfig("probation: 15s")
	n.apply()
	n.wrapper("dies-late", `timeout 6 /usr/local/bin/kubelet "$@"; exit 3`)
	n.rollsBack(underHost("kubeletBinary: /usr/local/bin/dies-late, probation: 0s"), "exit code 3")
}

func TestADeletedNodeDoesNotFailAChange(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "deleted"})
	n.join()
	n.runPod()
	containers, uid := n.containers(n.Name), n.object().UID

	n.inBackground("change", "keelson patch --name pods -p "+quoted(underKubelet("extraConfig: {maxPods: 50}")+"\n---\n"+underHost("probation: 10s")))
	n.prints("keelson history", "waiting for the node checks")
	n.must(n.rig.Cluster.Core().Nodes().Delete(n.ctx(), n.Name, metav1.DeleteOptions{}))
	n.prints("cat /run/change", "exit code")
	assert.Regexp(t, `(?s)Revision 2 is active.*exit code 0`, n.sh("cat /run/change"))
	assert.NotEqual(t, uid, n.object().UID)
	assert.Equal(t, containers, n.containers(n.Name))
}

func TestGoingBackEvictsThePodsThatNoLongerFit(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "back"})
	n.patch("00-pods", "extraConfig: {maxPods: 2}")
	n.join()

	run := func(names ...string) {
		for _, name := range names {
			_, err := n.rig.RunPod(n.ctx(), n.appPod(name, name))
			require.NoError(t, err)
			n.prints("keelson get pods default/"+n.Name+"-"+name, "Running")
		}
	}
	run("a", "b")

	containers := n.containers(n.Name+"-a") + n.containers(n.Name+"-b")
	onlyTheOldPodsRemain := func() {
		t.Helper()
		n.healthy()
		n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.MaxPods == 2 })
		n.schedulable()
		assert.Equal(t, []string{n.Name + "-a Running", n.Name + "-b Running"}, n.podNames())
		assert.Equal(t, containers, n.containers(n.Name+"-a")+n.containers(n.Name+"-b"))
	}

	t.Log("On a full node no canary is started, and the command says what was checked instead")

	// The other tests can overload the machine for a moment. The agent then skips the canary for that reason, or falls back on the host's network.
	const note = "no canary pod was started, because 2 of the node's 2 pod slots are taken; instead, containerd started a sandbox, which"

	files := 2

	n.until(func() error {
		files++
		if out := n.change("logs", underKubelet(fmt.Sprintf("extraConfig: {containerLogMaxFiles: %d}", files))); !strings.Contains(out, note) {
			return fmt.Errorf("the output lacks %q: %s", note, out)
		}

		return nil
	})

	t.Log("A try that expires")
	n.change("more", underKubelet("extraConfig: {maxPods: 10}"), "--try 20s")
	run("c", "d")
	n.prints("keelson history", "not confirmed in time")
	onlyTheOldPodsRemain()

	t.Log("A probation that fails")
	n.inBackground("more", "keelson patch --name more -p "+quoted(underKubelet("extraConfig: {maxPods: 10}")+"\n---\n"+underHost("probation: 1h")))
	n.prints("keelson history", "stay healthy")
	run("e", "f")
	n.sh("kill -9 $(keelson get service -o jsonpath={.spec.pid})")
	n.prints("cat /run/more", "exit code 1")
	assert.Contains(t, n.sh("cat /run/more"), "would reject: default/"+n.Name+"-e, default/"+n.Name+"-f")
	n.until(func() error {
		if names := n.podNames(); len(names) != 2 {
			return fmt.Errorf("the pods are %v", names)
		}

		return nil
	})
	onlyTheOldPodsRemain()
}

func TestAChangeIsProvisionalWhileTheAPIServerIsAway(t *testing.T) {
	t.Parallel()

	r := ownRig(t)
	good, bad := newNodeIn(t, r, sandbox.HostOptions{Name: "good"}), newNodeIn(t, r, sandbox.HostOptions{Name: "bad"})

	good.join()
	bad.join()
	bad.runPod()
	containers := bad.containers(bad.Name)

	require.NoError(t, r.Cluster.StopAPIServer())

	for n, settings := range map[*node]string{good: "maxPods: 150", bad: "contentType: text/plain"} {
		n.prints("keelson get node -o jsonpath={.spec.stale}", "true")
		assert.Contains(t, n.change("away", underKubelet("extraConfig: {"+settings+"}")), "revision 2 is provisional")
		n.sh("systemctl restart %s", rig.Unit)
		n.prints("keelson status", "revision 2 is provisional")
	}

	require.NoError(t, r.Cluster.StartAPIServer(good.ctx()))

	good.announced("Normal ConfigVerified: revision 2")
	assert.NotContains(t, good.sh("keelson status"), "provisional")

	bad.announced("Warning ConfigRolledBack: revision 2 was rolled back: when the API server was back")
	bad.ready(bad.Name)
	bad.healthy()
	assert.Empty(t, bad.sh("ls /etc/keelson/patches"))
	bad.doesItsJob()
	assert.Equal(t, containers, bad.containers(bad.Name))
}
