//go:build linux && e2e

package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"k8s.io/kubelet/config/v1beta1"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

// waitTimeout limits each wait, and guestWaitTimeout each wait for a guest. Only a failing test waits this long.
// They allow for the agent's own timeouts, which grow while parallel tests load the machine.
const waitTimeout, guestWaitTimeout = 6 * time.Minute, 15 * time.Minute

// shared is the cluster that most tests use. Each test has its own hosts.
var shared = sync.OnceValues(func() (*rig.Rig, error) { return rig.Start(context.Background(), os.Stderr) })

func TestMain(m *testing.M) {
	sandbox.Main()

	r, err := shared()
	if err == nil {
		m.Run()

		err = r.Close()
	}

	if err != nil {
		fmt.Fprintln(os.Stderr, "e2e:", err)
		os.Exit(1)
	}
}

// node is a host in a test. Its methods end the test when they fail.
type node struct {
	*rig.Node

	rig *rig.Rig
	t   testing.TB
}

// newNode boots a host with a config that joins the cluster. The agent is not started.
func newNode(t testing.TB, options sandbox.HostOptions) *node {
	t.Helper()

	r, _ := shared()

	return newNodeIn(t, r, options)
}

// ownRig starts a separate cluster, for a test that would disturb others in the shared one.
func ownRig(t testing.TB) *rig.Rig { return ownRigWith(t, sandbox.ClusterOptions{}) }

func ownRigWith(t testing.TB, options sandbox.ClusterOptions) *rig.Rig {
	common, _ := shared()

	box, err := sandbox.New(t.Context(), common.Binaries)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, box.Close()) })

	r := &rig.Rig{Sandbox: box, Binaries: common.Binaries, Bin: common.Bin}
	r.Cluster, err = box.StartClusterWith(t.Context(), options)
	require.NoError(t, err)

	return r
}

func newNodeIn(t testing.TB, r *rig.Rig, options sandbox.HostOptions) *node {
	t.Helper()

	// A Node outlives its host, so no name is used twice, even with -count.
	options.Name += "-" + strconv.FormatInt(time.Now().UnixMilli()%1e7, 36)

	return newNamedNode(t, r, options)
}

// newNamedNode uses options.Name as it is, so it needs a cluster that the test does not share.
func newNamedNode(t testing.TB, r *rig.Rig, options sandbox.HostOptions) *node {
	t.Helper()

	created, err := r.NewNode(t.Context(), options)
	require.NoError(t, err)

	n := &node{created, r, t}

	t.Cleanup(func() {
		if t.Failed() {
			ctx := context.WithoutCancel(t.Context())
			kubelet, _ := n.Run(ctx, "keelson", "logs", "--tail", "15")
			t.Logf("The agent's log:\n%s\nThe end of the kubelet's log:\n%s", n.AgentLog(ctx), kubelet)
		}

		require.NoError(t, n.Close())
	})
	n.write("config.yaml", r.Config())

	return n
}

func (n *node) ctx() context.Context {
	timeout := waitTimeout
	if n.IsGuest() {
		timeout = guestWaitTimeout
	}

	ctx, cancel := context.WithTimeout(n.t.Context(), timeout)
	n.t.Cleanup(cancel)

	return ctx
}

func (n *node) must(err error) {
	n.t.Helper()
	require.NoError(n.t, err)
}

func (n *node) until(check func() error) {
	n.t.Helper()
	n.must(rig.Until(n.ctx(), check))
}

func (n *node) write(name, text string) {
	n.t.Helper()
	n.must(n.WriteConfig(name, text))
}

// patch writes settings under machine.kubelet as a patch.
func (n *node) patch(name, settings string) {
	n.t.Helper()
	n.write("patches/"+name+".yaml", "machine: {kubelet: {"+settings+"}}\n")
}

func (n *node) hostConfig(settings string) {
	n.t.Helper()
	n.write("patches/host.yaml", "{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, "+settings+"}\n")
}

func (n *node) sh(format string, args ...any) string {
	n.t.Helper()

	out, err := n.Run(n.ctx(), "bash", "-euc", fmt.Sprintf(format, args...))
	require.NoError(n.t, err, out)

	return strings.TrimSpace(out)
}

// fails runs a command that must exit with code 1, and returns its stdout and stderr.
func (n *node) fails(line string) string {
	n.t.Helper()

	out, err := n.Run(n.ctx(), "bash", "-c", line+" 2>&1")
	exit, ok := errors.AsType[*exec.ExitError](err)
	require.True(n.t, ok && exit.ExitCode() == 1, "%s: %v\n%s", line, err, out)

	return out
}

// prints waits until a command's output contains a text.
func (n *node) prints(line, want string) {
	n.t.Helper()
	n.until(func() error {
		if out, _ := n.Run(n.ctx(), "bash", "-c", line+" 2>&1"); !strings.Contains(out, want) {
			return fmt.Errorf("`%s` printed\n%s\nwithout %q", line, out, want)
		}

		return nil
	})
}

// firstLine waits until the first line of `keelson status` contains a text.
func (n *node) firstLine(want string) {
	n.t.Helper()
	n.prints("keelson status | head -1", want)
}

func (n *node) start() {
	n.t.Helper()
	n.must(n.StartAgent(n.ctx()))
}

func (n *node) hangup() { n.sh("systemctl reload %s", rig.Unit) }

func (n *node) killAgent() {
	n.sh("systemctl kill --kill-who=main --signal=KILL %s", rig.Unit)
	n.prints("systemctl is-active "+rig.Unit, "failed")
}

func (n *node) status() (*keelsonv1.StatusResponse, error) {
	var status keelsonv1.StatusResponse

	out, runErr := n.Run(n.ctx(), "keelson", "status", "-o", "json")
	if err := protojson.Unmarshal([]byte(out), &status); err != nil {
		return nil, errors.Join(runErr, err)
	}

	return &status, nil
}

// healthy waits until the node is healthy and the kubelet controller has reconciled the active revision,
// and returns the kubelet's PID. After that, the revision causes no further restart.
func (n *node) healthy() (pid int) {
	n.t.Helper()
	n.until(func() error {
		seen, _ := n.Run(n.ctx(), "keelson", "get", "controllers", "runtime.KubeletController", "-o", "jsonpath={.spec.state} {.spec.revision}")

		status, err := n.status()
		if err == nil && (!status.GetHealthy() || strings.TrimSpace(seen) != fmt.Sprint("ready ", status.GetRevision())) {
			err = fmt.Errorf("the kubelet controller is %q, and the status is %v", seen, status)
		}

		pid = int(status.GetKubelet().GetPid())

		return err
	})

	return pid
}

// replaced waits for a healthy kubelet other than the given one.
func (n *node) replaced(old int) (pid int) {
	n.t.Helper()
	n.until(func() error {
		if pid = n.healthy(); pid == old {
			return fmt.Errorf("the kubelet is still %d", old)
		}

		return nil
	})

	return pid
}

func (n *node) apply() int {
	n.t.Helper()
	n.sh("keelson apply")

	return n.healthy()
}

// join starts the agent, and waits for the Node to be Ready.
func (n *node) join() int {
	n.t.Helper()
	n.start()
	n.ready(n.Name)

	return n.healthy()
}

func (n *node) ready(name string) {
	n.t.Helper()

	_, err := n.rig.ReadyNode(n.ctx(), name)
	n.must(err)
}

func (n *node) runPod() {
	n.t.Helper()

	_, err := n.rig.RunPod(n.ctx(), rig.NewPod(n.Name, n.Name))
	n.must(err)
}

// containers asks containerd for the IDs of a pod's running containers. A pod's restart count can miss a restart.
func (n *node) containers(pod string) string {
	n.t.Helper()

	return n.sh(`ctr -n k8s.io containers ls -q 'labels."io.kubernetes.pod.name"==%s' | sort > /tmp/all
ctr -n k8s.io tasks ls | awk '$3 == "RUNNING" {print $1}' | sort | comm -12 - /tmp/all`, pod)
}

// runs waits for a pod to have the given number of running containers, including its sandbox.
func (n *node) runs(pod string, want int) {
	n.t.Helper()
	n.until(func() error {
		if got := len(strings.Fields(n.containers(pod))); got != want {
			return fmt.Errorf("%s has %d running containers, not %d", pod, got, want)
		}

		return nil
	})
}

// kubelets leaves out a kubelet's children, which have its executable until they have started their own.
func (n *node) kubelets() []string {
	return strings.Fields(n.sh(`for p in $(find /proc/[0-9]*/exe -lname '*/kubelet' -printf '%%h ' 2> /dev/null); do
	if parent=$(awk '/^PPid/ {print $2}' $p/status) && [[ $(readlink /proc/$parent/exe) != */kubelet ]]; then echo ${p#/proc/}; fi
done`))
}

// serves waits until the kubelet itself reports settings that pass check.
func (n *node) serves(name string, check func(*v1beta1.KubeletConfiguration) bool) {
	n.t.Helper()
	n.until(func() error {
		settings, err := n.rig.Configz(n.ctx(), name)
		if err == nil && !check(settings) {
			err = fmt.Errorf("the kubelet has other settings: %+v", settings)
		}

		return err
	})
}

func staticPod(name string) string {
	return fmt.Sprintf("{metadata: {name: %s}, spec: {terminationGracePeriodSeconds: 1, containers: [{name: main, image: %q, imagePullPolicy: Never}]}}", name, sandbox.Image)
}

// currentVersion is the release of Kubernetes under test, and previousVersion is the one that tests upgrade from.
func currentVersion() string {
	r, _ := shared()

	return r.Binaries.Version
}

func previousVersion() string {
	r, _ := shared()

	return r.Binaries.PreviousVersion()
}

func currentMinor() string { return currentVersion()[:strings.LastIndex(currentVersion(), ".")] }

func kubeletBinary(t testing.TB, version string) string {
	binary, err := provision.Kubelet(t.Context(), os.Stderr, version)
	require.NoError(t, err)

	return binary
}
