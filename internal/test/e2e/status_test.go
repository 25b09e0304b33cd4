//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// blames waits until the status shows exactly one cause, and its first line matches. It returns the whole output.
func (n *node) blames(firstLine string) (screen string) {
	n.t.Helper()

	causes := regexp.MustCompile(`(?m)^(Not ready|Invalid config|Failing): `)

	n.until(func() error {
		var exit error

		screen, exit = n.Run(n.ctx(), "keelson", "status")
		if first, _, _ := strings.Cut(screen, "\n"); exit == nil || !regexp.MustCompile(firstLine).MatchString(first) || len(causes.FindAllString(screen, -1)) != 1 {
			return fmt.Errorf("the status does not blame only %q:\n%s", firstLine, screen)
		}

		return nil
	})
	n.t.Log("\n" + screen)
	assert.LessOrEqual(n.t, strings.Count(screen, "\n"), 24, "it fits on a screen")

	return screen
}

func TestTheFaultToFixFirstIsListedFirst(t *testing.T) {
	t.Parallel()

	const reject = "OUTPUT -d 198.51.100.1 -p tcp -j REJECT --reject-with tcp-reset"

	n := newNode(t, sandbox.HostOptions{Name: "several"})
	n.patch("address", "nodeIP: {validSubnets: [198.51.100.231]}")
	n.write("patches/token.yaml", "cluster: {token: abcdef.0000000000000000}")
	n.sh("iptables -A %s", reject)
	n.start()

	n.firstLine("waiting for an address for the node: the host has " + n.Address.String())
	n.sh("ip address add 198.51.100.231/24 dev eth0")
	assert.Regexp(t, "effect: .* to issue a client certificate", n.blames(`the API server: 198.51.100.1:\d+ cannot be reached: connection refused`))
	n.sh("iptables -D %s", reject)
	n.blames("the cluster refuses the bootstrap token")
}

func TestTheStatusNamesCommonFaults(t *testing.T) {
	testFaults(t, 2, func(f nodeFault) bool { return f.inCI })
}

// testFaults plants the chosen faults. Those that can share a node are spread over the given number of nodes.
func testFaults(t *testing.T, nodes int, choose func(nodeFault) bool) {
	t.Parallel()

	var (
		sharing = make([][]nodeFault, nodes)
		alone   [][]nodeFault
	)

	for i, f := range slices.DeleteFunc(nodeFaults(), func(f nodeFault) bool { return !choose(f) }) {
		if f.needs == anyNode {
			sharing[i%nodes] = append(sharing[i%nodes], f)
		} else {
			alone = append(alone, []nodeFault{f})
		}
	}

	for i, group := range slices.Concat(sharing, alone) {
		t.Run(fmt.Sprint("node-", i), func(t *testing.T) {
			t.Parallel()

			// Every other node has a failed host check that explains none of the faults.
			n := nodeForFaults(t, fmt.Sprint("fault", i), group[0].needs, i%2 == 0)

			for _, f := range group {
				// The next fault needs a healthy node.
				require.True(t, t.Run(f.name, func(t *testing.T) { f.test(&node{n.Node, n.rig, t}) }))
			}
		})
	}
}

// nodeForFaults joins a node that reports changes quickly, and on which any of the faults can be planted.
func nodeForFaults(t *testing.T, name string, needs requirement, withFailedCheck bool) *node {
	r, _ := shared()
	if needs == ownCluster {
		r = ownRig(t)
	}

	n := newNodeIn(t, r, sandbox.HostOptions{Name: name})
	n.sh("mkdir -p /var/lib/kubelet; mount -t tmpfs -o size=20m,nr_inodes=2000 kubelet /var/lib/kubelet")
	n.sh("echo %s >> /etc/hosts; sed -i 's|https://%s|https://%s|' /etc/keelson/config.yaml", hostsEntry, apiAddress, apiName)
	n.hostConfig("kubeletCgroups: /kubelet")
	n.patch("faults", `extraConfig: {nodeStatusUpdateFrequency: 1s, failSwapOn: true, systemReserved: {ephemeral-storage: 1Mi},
  evictionHard: {nodefs.available: 10%, nodefs.inodesFree: 5%}, evictionPressureTransitionPeriod: 1s}`)

	if withFailedCheck {
		n.sh("echo 0 > /proc/sys/net/ipv4/ip_forward")
	}

	n.join()

	if withFailedCheck {
		n.prints("keelson status", "Warning: host check ip-forwarding")
	}

	return n
}

func (f nodeFault) test(n *node) {
	change := patching("harmless", fmt.Sprintf("extraConfig: {maxPods: %d}", 50+len(f.name)))

	switch f.when {
	case anyTime:
	case afterAChange:
		n.sh("%s", change)
	case duringAProbation:
		n.hostConfig("kubeletCgroups: /kubelet, probation: 30s")
		n.apply()
		n.sh("systemd-run --unit=change --property=DefaultDependencies=no sh -c %s", quoted(change))
		n.firstLine("to stay healthy for 30s")
	}

	f.plant(n)

	planted := time.Now()
	cause := f.awaitCause(n)
	screen, _ := n.Run(n.ctx(), "keelson", "status")
	n.t.Logf("Named after %.0f s:\n%s", time.Since(planted).Seconds(), screen)

	assert.Regexp(n.t, f.remedy, cause.GetMessage()+"\nfix: "+cause.GetFix())
	assert.LessOrEqual(n.t, strings.Count(screen, "\n"), 24, "it fits on a screen")

	f.follow(n, cause)
	n.healthy()
	assert.NotContains(n.t, n.sh("keelson get revisions"), "rolled", "no change was taken for the cause")
}

// awaitCause waits until the fault is the only cause. Until then, the status may name a symptom, but never a change, another check or containerd.
func (f nodeFault) awaitCause(n *node) (cause *keelsonv1.Problem) {
	n.until(func() error {
		status, err := n.status()
		if err != nil {
			return err
		}

		problems := status.GetProblems()
		if f.when == duringAProbation && len(problems) == 2 && problems[1].GetReason() == string(reason.OnProbation) {
			problems = problems[:1]
		}

		for _, p := range problems {
			if p.GetReason() != string(f.reason) {
				require.NotRegexp(n.t, `^(config\.|hostcheck/|containerd)`, p.GetSource(), "%v", status)
			}
		}

		if len(problems) != 1 || problems[0].GetReason() != string(f.reason) || !regexp.MustCompile(f.says).MatchString(problems[0].GetMessage()) {
			return fmt.Errorf("the status does not blame only %s, with %q: %v", f.reason, f.says, status)
		}

		cause = problems[0]

		return nil
	})

	return cause
}

// runsTheFix runs the first commands that the remedy gives in backquotes.
func runsTheFix(count int) func(*node, *keelsonv1.Problem) {
	return func(n *node, cause *keelsonv1.Problem) {
		commands := regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cause.GetFix()+cause.GetMessage(), count)
		require.Len(n.t, commands, count)

		for _, command := range commands {
			n.sh("%s", command[1])
		}
	}
}

func does(script string) func(*node, *keelsonv1.Problem) {
	return func(n *node, _ *keelsonv1.Problem) { n.sh("%s", script) }
}

func shell(script string) func(*node) { return func(n *node) { n.sh("%s", script) } }

// reconnect makes the agent and the kubelet open new connections, which a fault may affect although the old ones work.
const reconnect = "systemctl restart " + rig.Unit + "; keelson service restart || true"
