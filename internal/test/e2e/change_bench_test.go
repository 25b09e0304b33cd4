//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// timeToServe measures the time from the start of a script until the kubelet serves the given maxPods.
func (n *node) timeToServe(maxPods int, script string) time.Duration {
	config := rest.CopyConfig(n.rig.Cluster.RESTConfig())
	config.Insecure, config.CAData, config.CAFile, config.Dial = true, nil, "", n.Dial

	kubelet, err := rest.HTTPClientFor(config)
	n.must(err)

	ctx, served := n.ctx(), make(chan time.Time, 1)

	go func() {
		defer close(served)

		for tick := time.Tick(5 * time.Millisecond); ctx.Err() == nil; <-tick {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://127.0.0.1:10250/configz", nil)
			if response, err := kubelet.Do(request); err == nil {
				body, _ := io.ReadAll(response.Body)
				if _ = response.Body.Close(); strings.Contains(string(body), fmt.Sprintf(`"maxPods":%d,`, maxPods)) {
					served <- time.Now()

					return
				}
			}
		}
	}()

	began, err := strconv.ParseInt(n.sh("date +%%s%%N; { %s; } > /dev/null", script), 10, 64)
	n.must(err)

	took := (<-served).Sub(time.Unix(0, began))
	n.must(ctx.Err())

	return took
}

// BenchmarkChangeToServing alternates between `keelson patch` on one node and, on another, a
// script that only edits the kubelet's config file and restarts it.
func BenchmarkChangeToServing(b *testing.B) {
	managed, bare := newNode(b, sandbox.HostOptions{Name: "patch"}), newNode(b, sandbox.HostOptions{Name: "bare"})
	managed.join()
	bare.patch("pods", "extraConfig: {maxPods: 1}")
	bare.sh("echo %d > /tmp/pid; cp /proc/%[1]d/cmdline /tmp/cmdline; systemctl stop %s", bare.join(), rig.Unit)

	var ours, theirs []time.Duration

	for b.Loop() {
		pods := 2 + len(ours)
		ours = append(ours, managed.timeToServe(pods, patching("pods", fmt.Sprintf("extraConfig: {maxPods: %d}", pods))))
		theirs = append(theirs, bare.timeToServe(pods, fmt.Sprintf(`sed -i 's/^maxPods:.*/maxPods: %d/' /etc/kubernetes/kubelet.yaml
read -r pid < /tmp/pid; kill $pid; while [ -e /proc/$pid/exe ]; do sleep 0.002; done
mapfile -d '' command < /tmp/cmdline; setsid "${command[@]}" &> /tmp/log < /dev/null & echo $! > /tmp/pid`, pods)))
		bare.prints("cat /tmp/log", "Successfully registered node") // its start must not slow the next patch, as none slows the script
	}

	report(b, "patch", ours)
	report(b, "bare", theirs)
	b.ReportMetric(float64(slices.Sorted(slices.Values(ours))[len(ours)/2])/float64(slices.Sorted(slices.Values(theirs))[len(theirs)/2]), "ratio")
}

// BenchmarkChangeUntilKept times a whole `keelson patch`. The node checks run while the probation's time
// passes, so only a short probation shows how long they take.
func BenchmarkChangeUntilKept(b *testing.B) {
	for _, probation := range []string{"0s", "10s"} {
		b.Run(probation, func(b *testing.B) {
			n := newNode(b, sandbox.HostOptions{Name: "kept"})
			n.hostConfig("probation: " + probation)
			n.join()
			n.runPod()

			var times []time.Duration

			for b.Loop() {
				began := time.Now()

				n.change("pods", underKubelet(fmt.Sprintf("extraConfig: {maxPods: %d}", 120+len(times))))
				times = append(times, time.Since(began))
			}

			report(b, "whole", times)
		})
	}
}

// BenchmarkRollback times a `keelson patch` that makes the kubelet exit at startup. The command
// returns once the old revision has been healthy for a second.
func BenchmarkRollback(b *testing.B) {
	n := newNode(b, sandbox.HostOptions{Name: "back"})
	n.join()

	var times []time.Duration

	for b.Loop() {
		began := time.Now()

		if out := n.fails(patching("bad", diesAtStart)); !strings.Contains(out, "is active again") || strings.Contains(out, "either") {
			b.Fatal(out)
		}

		times = append(times, time.Since(began))
	}

	report(b, "whole", times)
}
