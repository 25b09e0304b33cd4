package logformat

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// exitMessage matches the entry that says why the kubelet exited, which is not always the last one.
var exitMessage = regexp.MustCompile(`^"?(command failed|Failed to start ContainerManager|Failed to (run kubelet|listen and serve|register CRI auth plugins)|Error:|panic:|fatal error:)`)

// Cause returns the text of the entry that best explains an exit, and whether the kubelet reported it as fatal.
func Cause(entries []Entry) (text string, fatal bool) {
	for _, entry := range slices.Backward(entries) {
		if exitMessage.MatchString(entry.Text) {
			return entry.Text, true
		} else if text == "" && entry.IsError {
			text = entry.Text
		}
	}

	if text == "" && len(entries) > 0 && entries[len(entries)-1].Time.IsZero() {
		text = entries[len(entries)-1].Text
	}

	return text, false
}

// FatalError returns just the error that a kubelet exited with, or else the last line of its output.
func FatalError(output string) (text string, found bool) {
	if text, found = LoggedError(output, "command failed"); found {
		return text, true
	}

	for line := range strings.SplitSeq(strings.TrimSpace(output), "\n") {
		if entry := Parse(line, time.Now()); entry.isFatal {
			return entry.Text, true
		} else if prefix, rest, _ := strings.Cut(line, ": "); prefix == "panic" || prefix == "Error" { // cobra prints the second
			return rest, true
		}

		text = line
	}

	return text, false
}

// LoggedError returns the err field of the last entry with the given message.
func LoggedError(output, message string) (text string, found bool) {
	lines := strings.Split(output, "\n")

	for i, line := range slices.Backward(lines) {
		if entry := Parse(line, time.Now()); entry.message == message {
			// klog prints a multi-line value between < and >.
			if entry.err == "<" {
				entry.err, _, _ = strings.Cut(strings.Join(lines[i+1:], "\n"), "\n >")
			}

			return entry.err, true
		}
	}

	return "", false
}
