package sanitize

import (
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
)

// LeftOut replaces what is cut.
const LeftOut = "[left out: it may hold secrets]"

// dumpStart returns where the kubelet starts to print text that is not its own, or -1.
func dumpStart(line string) int {
	start := -1

	for _, marker := range []string{
		// A credential provider's output, which may have the credentials that it has fetched.
		"xecing credential provider plugin",
		// Any pod's spec, with its environment: in Go's syntax, as a field of the entry, and in JSON.
		"&Container{", "&Pod{", "&PodSpec{", "EnvVar{", "&ContainerConfig{", `"containers":`, `"env":`, `"envs":`, `\"containers\":`, `\"env\":`, ` container={`, `"container":{`,
		// What a probe or a hook runs and prints.
		" output=", `"output":`, " execCommand=", `"execCommand":`, "&Probe{", " probe={", `"probe":{`, " headers=", `"headers":`,
		// From verbosity 8 on: requests and responses, with the Secrets that pods use.
		"Request Body", "Response Body", "curlCommand",
		"PRIVATE KEY-----",
	} {
		if i := strings.Index(line, marker); i >= 0 && (start < 0 || i+len(marker) < start) {
			start = i + len(marker)
		}
	}

	return start
}

// dumpCutter cuts the rest of a log entry from the start of a dump.
type dumpCutter struct{ cutting bool }

// cut drops the lines that continue an entry that was cut. Those have no timestamp.
func (d *dumpCutter) cut(line string) (_ string, keep bool) {
	if d.cutting && logformat.Parse(line, time.Now()).Time.IsZero() && !strings.HasPrefix(line, "panic: ") {
		return "", false
	}

	start := dumpStart(line)
	if d.cutting = start >= 0; d.cutting {
		line = line[:start] + " " + LeftOut
	}

	return line, true
}

// CutDumps takes a part of the kubelet's log, or one message that may quote it. It cuts what the kubelet has copied
// into its log from pods, probes, credential providers and the API server.
func CutDumps(text string) string {
	var (
		dumps dumpCutter
		kept  []string
	)

	for line := range strings.SplitSeq(text, "\n") {
		if line, keep := dumps.cut(line); keep {
			kept = append(kept, line)
		}
	}

	return strings.Join(kept, "\n")
}
