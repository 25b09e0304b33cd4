//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// staleIs waits until the Node and all its pods have the given stale flag.
func (n *node) staleIs(want bool) {
	n.t.Helper()
	n.prints("keelson get node -o jsonpath={.spec.stale}", fmt.Sprint(want))
	n.prints("echo all $(keelson get pods | awk 'NR > 1 {print $NF}' | sort -u).", fmt.Sprint("all ", want, "."))
}

// repairs checks that the agent both sees the Node and can write it.
func (n *node) repairs() {
	n.t.Helper()
	n.administer(`{"metadata": {"labels": {"rack": null}}}`)
	n.labelled("rack=a")
}

// apiConnections lists the local addresses of the agent's connections to the API server.
const apiConnections = `ss -Htnp state established dport = :6443 | awk '/keelsond/ {print $3}'`

func TestOutagesOfTheAPIServer(t *testing.T) {
	t.Parallel()

	n := newNodeIn(t, ownRig(t), sandbox.HostOptions{Name: "outage"})
	n.write("patches/labels.yaml", "machine: {nodeLabels: {rack: a}}")
	n.join()
	n.runPod()
	n.staleIs(false)

	t.Log("While the API server is down, that is the only problem, and the last known state is kept")
	n.must(n.rig.Cluster.StopAPIServer())
	n.staleIs(true)
	n.firstLine("the API server: 198.51.100.1:6443 cannot be reached: connection refused")

	status, err := n.status()
	require.NoError(t, err)
	assert.Len(t, status.GetProblems(), 1)
	assert.Contains(t, n.sh("keelson get pods"), "default/outage")
	assert.Contains(t, n.fails("keelson drain"), "connection refused")
	n.sh("keelson service restart")

	t.Log("It recovers when the server is back, and sends the Events that were queued")
	n.must(n.rig.Cluster.StartAPIServer(n.ctx()))
	n.staleIs(false)
	n.repairs()
	n.announced("KubeletRestarted")
	assert.Regexp(t, `(?s)APIServerUnreachable[^\n]*198.51.100.1:6443.*APIServerReachable`, n.sh("keelson events"))

	t.Log("It follows the kubelet through a rotation of its certificate, and closes the old connection")

	expires := time.Now().Add(25 * time.Second)
	credential, err := n.rig.Cluster.NodeCredential(n.Name, expires)
	require.NoError(t, err)

	before := n.sh(apiConnections)
	n.must(n.WriteFile(clientCertificate, credential, 0o600))
	before = n.reconnected(before)

	n.sh("keelson service restart") // a kubelet that starts with an old certificate rotates it
	n.reconnected(before)
	assert.NotEqual(t, string(credential), n.sh("cat "+clientCertificate)+"\n")

	t.Log("The agent detects a silent partition, and catches up afterwards")

	pid := n.healthy()
	n.must(n.rig.Partition(n.ctx(), n.Host))
	n.must(n.rig.Cluster.Core().Pods("default").Delete(n.ctx(), n.Name, *metav1.NewDeleteOptions(0)))
	n.administer(`{"metadata": {"labels": {"rack": "b"}}}`)
	n.staleIs(true)
	n.must(n.rig.Reconnect(n.ctx(), n.Host))
	n.labelled("rack=a")
	n.prints("keelson get pods 2>&1 | grep -c default/outage", "0")

	t.Log("It can still write once the old certificate has expired")
	time.Sleep(time.Until(expires))
	n.repairs()
	assert.Equal(t, pid, n.healthy())
}

// reconnected waits until the agent's only connection is a new one.
func (n *node) reconnected(old string) (now string) {
	n.t.Helper()
	n.until(func() error {
		if now = n.sh(apiConnections); now == old || now == "" || len(now) > len("198.51.100.10:65535") {
			return fmt.Errorf("the connections are %q, and were %q", now, old)
		}

		return nil
	})

	return now
}
