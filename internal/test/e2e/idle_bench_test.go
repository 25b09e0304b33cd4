//go:build linux && e2e

package e2e_test

import (
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

//nolint:gochecknoglobals // test flags must be registered before the tests run
var idleFor = flag.Duration("idle.for", 3*time.Minute, "how long BenchmarkIdleAgent counts CPU time")

// usage is a process's memory and CPU time, as /proc reports them.
type usage struct {
	residentMiB, anonymousMiB float64
	cpu                       time.Duration
	at                        time.Time
}

func (n *node) agentPID() int {
	pid, err := strconv.Atoi(n.sh("systemctl show --value -p MainPID %s", rig.Unit))
	n.must(err)

	return pid
}

// usageOf includes the CPU time of child processes that have exited.
func (n *node) usageOf(pid int) usage {
	var (
		u       usage
		seconds float64
	)

	_, err := fmt.Sscan(n.sh(`awk '/^(VmRSS|RssAnon)/ {printf "%%f ", $2 / 1024}' /proc/%d/status
awk -v tick=$(getconf CLK_TCK) '{print ($14 + $15 + $16 + $17) / tick}' /proc/%[1]d/stat`, pid), &u.residentMiB, &u.anonymousMiB, &seconds)
	n.must(err)

	u.cpu, u.at = time.Duration(seconds*float64(time.Second)), time.Now()

	return u
}

func (u usage) percentOfACore(since usage) float64 {
	return 100 * float64(u.cpu-since.cpu) / float64(u.at.Sub(since.at))
}

// once ends the loop of a benchmark that measures only once, whatever -benchtime says. Report metrics after calling it.
func once(b *testing.B) {
	for b.Loop() {
	}

	b.ReportMetric(0, "ns/op")
}

// BenchmarkIdleAgent measures an idle node for each runner, after it has joined and started a pod.
// It reports the highest memory sample and the highest ratio to the kubelet's. The agent is not restarted after the join.
func BenchmarkIdleAgent(b *testing.B) {
	const samples = 12

	type watched struct {
		*node

		agent, kubelet int
		first, last    [2]usage
		peak           usage
		ratio          float64
	}

	nodes := map[string]*watched{}

	for runner, use := range map[string]installer{"process": useBinary, "container": useImage} {
		n := nodeWithKubelets(b, sandbox.HostOptions{Name: "idle-" + runner})
		use(n, currentVersion())

		nodes[runner] = &watched{node: n, kubelet: n.join(), agent: n.agentPID()}
		n.runPod()
	}

	time.Sleep(20 * time.Second) // the agent is not idle until its first revision has passed probation

	for i := range samples + 1 {
		if i > 0 {
			time.Sleep(*idleFor / samples)
		}

		for _, w := range nodes {
			agent, kubelet := w.usageOf(w.agent), w.usageOf(w.kubelet)
			if w.last = [2]usage{agent, kubelet}; i == 0 {
				w.first = w.last
			}

			w.peak = usage{residentMiB: max(w.peak.residentMiB, agent.residentMiB), anonymousMiB: max(w.peak.anonymousMiB, agent.anonymousMiB)}
			w.ratio = max(w.ratio, agent.residentMiB/kubelet.residentMiB)
		}
	}

	once(b)

	for runner, w := range nodes {
		b.ReportMetric(w.peak.residentMiB, runner+"-resident-MiB")
		b.ReportMetric(w.peak.anonymousMiB, runner+"-anonymous-MiB")
		b.ReportMetric(w.ratio, runner+"-resident-ratio")
		b.ReportMetric(w.last[0].percentOfACore(w.first[0]), runner+"-cpu-%")
		b.ReportMetric(w.last[1].residentMiB, runner+"-kubelet-resident-MiB")
		b.ReportMetric(w.last[1].percentOfACore(w.first[1]), runner+"-kubelet-cpu-%")
	}
}
