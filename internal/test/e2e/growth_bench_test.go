//go:build linux && e2e

package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/pkg/client"
)

// BenchmarkResourceGrowth measures an agent after 20 changes and after 500, each with ten address events. The run
// "keelsond" also reports the kubelet's memory. The run "profiled" adds pprof to the daemon, which reports the goroutines
// and the live heap.
func BenchmarkResourceGrowth(b *testing.B) {
	b.Run("keelsond", func(b *testing.B) { measureGrowth(b, sandbox.HostOptions{Name: "growth"}, (*node).idleResources) })

	b.Run("profiled", func(b *testing.B) {
		daemon := filepath.Join(b.TempDir(), "keelsond")
		require.NoError(b, rig.Build(b.Context(), ".", daemon, "./testdata/profiled"))

		measureGrowth(b, sandbox.HostOptions{Name: "growth", Programs: []string{daemon}}, (*node).profiledResources)
	})
}

func measureGrowth(b *testing.B, options sandbox.HostOptions, measure func(*node) map[string]float64) {
	n := newNode(b, options)
	n.hostConfig("probation: 100ms")
	n.join()
	n.runPod()
	n.sh("ip link add churn up type bridge")

	ip := n.Command(b.Context(), "ip", "-batch", "-")
	addresses, err := ip.StdinPipe()
	n.must(err)
	n.must(ip.Start())

	agent, image, made, metrics := n.agent(), pushImage(n, "growth", currentVersion()), 0, map[string]float64{}

	for _, changes := range []int{20, 500} {
		for ; made < changes; made++ {
			n.must(replaceAddresses(addresses, made))
			n.applyNumberedChange(agent, image, made)
		}

		n.healthy()
		time.Sleep(20 * time.Second) // the agent returns memory to the OS after two idle intervals

		for name, value := range measure(n) {
			metrics[fmt.Sprint(name, "-after-", changes)] = value
		}
	}

	n.must(errors.Join(addresses.Close(), ip.Wait()))
	once(b)

	for name, value := range metrics {
		b.ReportMetric(value, name)
	}
}

// replaceAddresses causes ten events: it adds five new addresses, and deletes the previous five.
func replaceAddresses(ip io.Writer, number int) error {
	var commands []byte

	for i := 5 * number; i < 5*number+5; i++ {
		if commands = fmt.Appendf(commands, "address add 10.1.%d.%d/32 dev churn\n", i/256, i%256); i >= 5 {
			commands = fmt.Appendf(commands, "address delete 10.1.%d.%d/32 dev churn\n", (i-5)/256, (i-5)%256)
		}
	}

	_, err := ip.Write(commands)

	return err
}

// applyNumberedChange makes one change. Of every hundred, 3 restart the kubelet, 2 are rolled back and 10 are refused; the rest
// set a label. The kubelet runs in a container for most of them, and its image is pulled again each time.
// The first twenty include every kind, so that what grows afterwards is not code that runs for the first time.
func (n *node) applyNumberedChange(agent *client.Client, image string, number int) {
	request, want := patchRequest("label", fmt.Sprintf("machine: {nodeLabels: {change: '%d'}}", number)), keelsonv1.Outcome_OUTCOME_APPLIED

	switch step := number % 100; {
	case step == 10:
		request = patchRequest("pods", underKubelet("image: "+image))
	case step == 2 || step == 90:
		request = patchRequest("pods", underKubelet(fmt.Sprintf("extraConfig: {maxPods: %d}", 100+number)))
	case step%50 == 12:
		request, want = patchRequest("bad", underKubelet(diesAtStart)), keelsonv1.Outcome_OUTCOME_ROLLED_BACK
	case step%20 == 5:
		request, want = patchRequest("bad", underKubelet(fmt.Sprintf("extraConfig: {typo%d: 1}", number))), keelsonv1.Outcome_OUTCOME_REFUSED
	case step%20 == 15:
		request, want = patchRequest("bad", underKubelet(fmt.Sprintf("extraConfig: {kubeReserved: {memory: %dTi}}", 900+number))), keelsonv1.Outcome_OUTCOME_REFUSED
	}

	var last *keelsonv1.ApplyResponse

	for response, err := range agent.Apply(n.ctx(), request) {
		n.must(err)

		last = response
	}

	require.Equal(n.t, want, last.GetOutcome(), "change %d: %s", number, last.GetMessage())
}

// idleResources measures an idle node. The kubelet's log is reported separately, because it grows until it is rotated.
func (n *node) idleResources() map[string]float64 {
	pid := n.agentPID()
	agent, kubelet := n.usageOf(pid), n.usageOf(n.healthy())

	return map[string]float64{
		"resident-MiB":          agent.residentMiB,
		"anonymous-MiB":         agent.anonymousMiB,
		"kubelet-resident-MiB":  kubelet.residentMiB,
		"kubelet-anonymous-MiB": kubelet.anonymousMiB,
		"open-files":            n.number(n.sh("ls /proc/%d/fd | wc -l", pid)),
		"state-KiB":             n.number(n.sh("du -sk --exclude logs --exclude kubelets /var/lib/keelson | cut -f1")),
		"log-KiB":               n.number(n.sh("du -sk /var/lib/keelson/logs | cut -f1")),
	}
}

func (n *node) profiledResources() map[string]float64 {
	profiled := func(profile, pattern string) float64 {
		found := regexp.MustCompile(pattern).FindStringSubmatch(n.scrape("/debug/pprof/" + profile))
		require.NotNil(n.t, found, profile)

		return n.number(found[1])
	}

	return map[string]float64{
		"goroutines":    profiled("goroutine?debug=1", `total (\d+)`),
		"live-heap-KiB": profiled("heap?debug=1&gc=1", `# HeapAlloc = (\d+)`) / 1024,
	}
}

func (n *node) number(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	n.must(err)

	return value
}
