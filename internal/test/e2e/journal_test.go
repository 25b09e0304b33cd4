//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/daemon/journal"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

const kubeletLog = "/var/lib/keelson/logs/kubelet.log"

// rotates extends a log past its cap, with a hole that costs no writes, and waits until it has been rotated.
func (n *node) rotates(log string) {
	n.t.Helper()
	n.sh("rm -f %s.1; truncate -s +%d %[1]s; echo >> %[1]s; until [[ -s %[1]s.1 && $(stat -c %%s %[1]s) -lt %[2]d ]]; do sleep 0.2; done", log, kubeletlog.MaxSize)
}

// TestTheKubeletStaysUp covers a kubelet in a container.
func TestTheKubeletsLogReachesTheJournal(t *testing.T) {
	t.Parallel()

	const (
		stateDir = "/srv/100% $tate"
		log      = "'" + stateDir + "/logs/kubelet.log'"
		entries  = "journalctl --quiet --all -o cat "
	)

	n := newNode(t, sandbox.HostOptions{Name: "journal"})
	n.putFile("/etc/default/keelson", `KEELSOND_FLAGS='--state-dir "`+stateDir+`"'`+"\n")

	// With this verbosity, the kubelet logs the path of each request, so the test can make it log any text.
	n.patch("log", "extraConfig: {readOnlyPort: 10255, staticPodURLHeader: {X-Key: [planted-header]}, logging: {verbosity: 3}}")
	n.putFile("/usr/local/bin/say", `#!/bin/bash
exec 3<> /dev/tcp/127.0.0.1/10255; printf 'GET /%s HTTP/1.0\r\n\r\n' "$(cat)" >&3; cat <&3 > /dev/null`)
	n.sh("chmod +x /usr/local/bin/say")

	t.Log("A node with no config gets no unit")
	n.sh("mv /etc/keelson/config.yaml /tmp")
	n.start()
	assert.NotContains(t, n.sh("keelson version; ls /run/keelson"), "log-relay")

	t.Log("A daemon that crashes as the kubelet starts leaves the log with rotation, and loses no line")
	n.sh("mv /tmp/config.yaml /etc/keelson; systemctl reload %s; until [[ -s %s ]]; do sleep 0.1; done", rig.Unit, log)
	n.killAgent()
	n.rotates(log)
	n.start()
	n.healthy()

	says := func(marker string) { n.sh("echo %s-planted-header | say", marker) }
	arrivesOnce := func(marker string) {
		t.Helper()
		n.prints(entries+"-u kubelet | grep -o '/"+marker+"-...'", marker+"-***")
		assert.Equal(t, "1", n.sh(entries+"-t kubelet | grep -c /%s-", marker))
	}

	says("first")
	arrivesOnce("first")
	assert.Contains(t, n.sh(entries+"-u kubelet | head -5"), n.sh("head -1 %s.1", log), "the journal starts where the log does")
	assert.NotContains(t, n.AgentLog(n.ctx()), "/first-")
	assert.Empty(t, n.sh(entries+`-u kubelet -p err | grep '"v":[0-9]' || true`))
	assert.NotEmpty(t, n.sh(entries+"-u kubelet -p err"))

	for i, stop := range []func(){func() { n.sh("systemctl stop " + rig.Unit) }, n.killAgent} {
		before, after := fmt.Sprint("before", i), fmt.Sprint("after", i)

		says("last" + before)
		n.prints(entries+"-u kubelet | grep -o /last"+before, before)

		stop()
		says(before)
		n.rotates(log)
		says(after)
		n.start()
		arrivesOnce(before)
		arrivesOnce(after)
		arrivesOnce("last" + before)
	}

	t.Log("The kubelet and the daemon work while journald is frozen, and no line is lost when it restarts")
	n.sh("systemctl kill --signal=STOP systemd-journald")
	n.sh("for i in {1..20}; do head -c 30000 /dev/zero | tr '\\0' x | say; done")
	says("frozen")
	n.healthy()
	n.sh("systemctl kill --signal=CONT systemd-journald; systemctl restart systemd-journald")
	arrivesOnce("frozen")

	assert.Equal(t, "0", n.sh("journalctl --all | grep -c planted-header || true"))
	assert.NotContains(t, n.AgentLog(n.ctx()), "does not reach the journal")

	t.Log("The daemon survives logging while journald is stopped")

	pid := n.agentPID()

	n.sh("systemctl stop 'systemd-journald*.socket' systemd-journald; keelson service restart; systemctl start systemd-journald")
	assert.Equal(t, pid, n.agentPID())

	t.Log("The unit ends when neither the daemon nor the kubelet runs")
	n.sh("keelson service stop; systemctl stop " + rig.Unit)
	n.prints("systemctl show --value -p LoadState "+journal.Unit, "not-found")
}
