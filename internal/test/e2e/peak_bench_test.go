//go:build linux && e2e

package e2e_test

import (
	"flag"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/sandbox"
)

//nolint:gochecknoglobals // test flags must be registered before the tests run
var peakChanges = flag.Int("peak.changes", 21, "how many changes BenchmarkPeakMemory makes; 21 fill the history")

// largeConfig is a way to fill a patch. In entry, KEY stands for a short unique name, and VALUE for a letter that
// differs in each change.
type largeConfig struct {
	name, head, entry, tail string
	// files is how many patches share the entries, if more than one.
	files int
	// refusal is a part of the error, if the node cannot run such a config.
	refusal string
}

func largeConfigs() []largeConfig {
	const pod = "machine:\n  pods:\n  - spec: {containers: [{name: main, image: absent, imagePullPolicy: Never}]}\n    metadata:\n      name: large\n"

	return []largeConfig{
		{name: "env", head: "machine:\n  env:\n", entry: "    KEY: VALUE\n"},
		{name: "json", head: `{"machine":{"env":{`, entry: `"KEY":"VALUE",`, tail: `"last":"x"}}}`},
		{name: "patches", head: "machine:\n  env:\n", entry: "    KEY: VALUE\n", files: 990},
		{name: "list", head: "machine:\n  certSANs:\n", entry: "    - KEYVALUE\n"},
		{name: "maps", head: "machine:\n  files:\n", entry: "    - KEY: VALUE\n"},
		{name: "string", head: "cluster:\n  inlineManifests:\n    - name: large\n      contents: |\n", entry: "        KEY: VALUE\n"},
		{name: "pod", head: pod + "      labels:\n", entry: "        KEY: VALUE\n"},
		{name: "labels", head: "machine:\n  nodeLabels:\n", entry: "    KEY: VALUE\n", refusal: "kubelet"},
		{name: "annotations", head: "machine:\n  nodeAnnotations:\n", entry: "    KEY: VALUE\n", refusal: "annotations"},
		{name: "taints", head: "machine:\n  nodeTaints:\n", entry: "    KEY: VALUE\n", refusal: "nodeTaints"},
		{name: "flags", head: "machine:\n  kubelet:\n    extraArgs:\n", entry: "      KEY: VALUE\n", refusal: "extraArgs"},
		{name: "fields", head: "machine:\n  kubelet:\n    extraConfig:\n", entry: "      KEY: VALUE\n", refusal: "extraConfig"},
		{name: "headers", head: "machine:\n  kubelet:\n    extraConfig:\n      staticPodURLHeader:\n", entry: "        KEY: [VALUE]\n"},
	}
}

// patches returns files that together are 16 KiB under the size limit, which leaves room for the base config.
func (c largeConfig) patches(change int) []string {
	const size, firstKey = 4<<20 - 16<<10, 10 * 36 * 36 * 36 // "a000" in base 36

	entry := strings.ReplaceAll(c.entry, "VALUE", string(rune('a'+change%24)))
	files, key := make([]string, max(c.files, 1)), int64(firstKey)

	for i := range files {
		text := []byte(c.head)

		for ; len(text) < size/len(files)-len(entry); key++ {
			text = append(text, strings.Replace(entry, "KEY", strconv.FormatInt(key, 36), 1)...)
		}

		files[i] = string(text) + c.tail
	}

	return files
}

// BenchmarkPeakMemory measures the highest resident memory of the agent, the CLI and the kubelet on a node whose
// configs are at the size limit. Each change replaces every value. The agent is then restarted, asked for all that
// reads a config, and told to roll back.
func BenchmarkPeakMemory(b *testing.B) {
	for _, config := range largeConfigs() {
		b.Run(config.name, func(b *testing.B) {
			r, _ := shared()
			n := newNode(b, sandbox.HostOptions{Name: "peak", Programs: []string{r.Binaries.Busybox}})
			n.hostConfig("probation: 100ms")
			n.join()

			// Some builds of busybox treat the kernel's KiB as pages, so calibrate the unit with a buffer of known size.
			known := n.number(n.sh("busybox time -f %%M -o /tmp/peak dd if=/dev/zero of=/dev/null bs=64M count=1; cat /tmp/peak"))
			peaks := peakMemory{node: n, MiB: map[string]float64{}, unitsPerKiB: math.Round(known / (64 << 10))}

			if config.refusal == "" {
				peaks.changeAndRead(config)
			} else {
				peaks.refuse(config)
			}

			once(b)

			for name, value := range peaks.MiB {
				b.ReportMetric(value, name+"-MiB")
			}
		})
	}
}

// peakMemory holds the peaks that have been seen on a node.
type peakMemory struct {
	*node

	MiB map[string]float64
	// unitsPerKiB is the scale of what busybox reports.
	unitsPerKiB float64
}

func (p peakMemory) changeAndRead(config largeConfig) {
	for change := range *peakChanges {
		p.writePatches(config, change)
		p.keelson("changes", "apply", 0)
	}

	p.sh("systemctl restart keelson")
	p.healthy()

	last := *peakChanges + 1
	for _, command := range []string{
		"history", fmt.Sprint("history ", last), fmt.Sprint("history ", last-2, last-1), "status", "explain maxPods",
		"get machineconfig -o yaml", "get kubeletspec -o yaml", "get staticpods -o yaml", "diff -f /etc/keelson -p 'machine: {kubelet: {extraConfig: {maxPods: 50}}}'",
		"support --output /tmp/bundle.tar.gz", "rollback",
	} {
		p.keelson("reads", command, 0)
	}
}

// refuse tries three times, since a refused config does not enter the history.
func (p peakMemory) refuse(config largeConfig) {
	for change := range 3 {
		p.writePatches(config, change)
		require.Contains(p.t, p.keelson("changes", "apply", 1), config.refusal)
		p.keelson("changes", "status", -1)
	}
}

func (p peakMemory) writePatches(config largeConfig, change int) {
	for i, text := range config.patches(change) {
		p.write(fmt.Sprintf("patches/large-%03d.yaml", i), text)
	}
}

// keelson runs a command that must exit with the given code, or with any if that is -1. It notes the peaks, and returns
// the start of the output.
func (p peakMemory) keelson(stage, command string, want int) string {
	out := p.sh("code=0; busybox time -f %%M -o /tmp/peak keelson %s > /tmp/out 2>&1 || code=$?; echo $code; head -c 2000 /tmp/out", command)
	if code, _, _ := strings.Cut(out, "\n"); want >= 0 {
		require.Equal(p.t, strconv.Itoa(want), code, "keelson %s: %s", command, out)
	}

	const highWaterMark = `awk '/^VmHWM/ {print $2}' /proc/%v/status`

	p.note("cli-"+strings.Fields(command)[0], p.number(p.sh("tail -1 /tmp/peak"))/p.unitsPerKiB)
	p.note("agent-"+stage, p.number(p.sh(highWaterMark, p.agentPID())))

	for _, pid := range p.kubelets() {
		p.note("kubelet", p.number(p.sh(highWaterMark, pid)))
	}

	return out
}

func (p peakMemory) note(name string, kibibytes float64) {
	p.MiB[name] = max(p.MiB[name], kibibytes/1024)
}
