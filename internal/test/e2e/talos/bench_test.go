//go:build linux && e2e

package talos_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

func median(values []float64) float64 {
	slices.Sort(values)

	return values[len(values)/2]
}

func (w workspace) milliseconds(args ...string) float64 {
	start := time.Now()
	require.NoError(w.tb, w.command(args...).Run())

	return time.Since(start).Seconds() * 1e3
}

// BenchmarkRender runs both tools in turn on talosctl's own worker.yaml and one patch.
func BenchmarkRender(b *testing.B) {
	w := newWorkspace(b)
	w.write("patch.yaml", kubelet("extraConfig: {maxPods: 50}, extraArgs: {v: '2'}, nodeIP: {validSubnets: [192.0.2.0/24]}"))

	// A child's peak memory includes its parent's at the time of the fork, so a small program starts and measures it.
	binaries, err := provision.Ensure(b.Context(), os.Stderr)
	require.NoError(b, err)

	peak := func(args ...string) float64 {
		w.must(append([]string{binaries.Busybox, "time", "-f", "%M", "-o", "peak"}, args...)...)

		units, err := strconv.ParseFloat(strings.TrimSpace(w.must("cat", "peak")), 64)
		require.NoError(b, err)

		return units
	}

	// Some builds of busybox treat the kernel's KiB as pages, so calibrate the unit with a buffer of known size.
	mebibyte := 1024 * math.Round(peak("dd", "if=/dev/zero", "of=/dev/null", "bs=256M", "count=1")/(256*1024))
	samples := map[string][]float64{}

	for b.Loop() {
		for name, args := range map[string][]string{
			"keelson":  {w.keelson, "render", "-f", "worker.yaml", "-p", "@patch.yaml"},
			"talosctl": {w.talosctl, "machineconfig", "patch", "worker.yaml", "-p", "@patch.yaml"},
		} {
			samples[name+"-MiB"] = append(samples[name+"-MiB"], peak(args...)/mebibyte)
			samples[name+"-ms"] = append(samples[name+"-ms"], w.milliseconds(args...))
		}
	}

	for name, values := range samples {
		b.ReportMetric(median(values), name)
	}

	b.ReportMetric(median(samples["keelson-ms"])/median(samples["talosctl-ms"]), "time-ratio")
	b.ReportMetric(median(samples["keelson-MiB"])/median(samples["talosctl-MiB"]), "memory-ratio")
}

// BenchmarkScaling compares the render time of an input with that of one ten times as large.
func BenchmarkScaling(b *testing.B) {
	entries := func(prefix string, n int) string {
		var annotations, sysctls strings.Builder

		for i := range n {
			fmt.Fprintf(&annotations, "    example.com/%s-%d: value\n", prefix, i)
			fmt.Fprintf(&sysctls, "        - net.%s.n%d\n", prefix, i)
		}

		return "machine:\n  nodeAnnotations:\n" + annotations.String() + "  kubelet:\n    extraConfig:\n      allowedUnsafeSysctls:\n" + sysctls.String()
	}

	for name, fill := range map[string]func(w workspace, dir string, scale int){
		"100-to-1000-patches": func(w workspace, dir string, scale int) {
			for i := range 100 * scale {
				w.write(fmt.Sprintf("%s/%d.yaml", dir, i), entries(fmt.Sprint("p", i), 10))
			}
		},
		"12k-to-120k-entries": func(w workspace, dir string, scale int) { w.write(dir+"/one.yaml", entries("p", 6000*scale)) },
	} {
		b.Run(name, func(b *testing.B) {
			w := newWorkspace(b)
			w.must("mkdir", "small", "large")
			fill(w, "small", 1)
			fill(w, "large", 10)

			var small, large []float64

			for b.Loop() {
				small = append(small, w.milliseconds(w.keelson, "render", "-f", "worker.yaml", "-p", "small"))
				large = append(large, w.milliseconds(w.keelson, "render", "-f", "worker.yaml", "-p", "large"))
			}

			b.ReportMetric(median(small), "small-ms")
			b.ReportMetric(median(large), "large-ms")
			b.ReportMetric(median(large)/median(small), "ratio")
		})
	}
}
