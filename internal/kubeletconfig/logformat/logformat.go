// Package logformat parses the kubelet's output, in its JSON and klog text formats.
package logformat

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Entry is one line of the log.
type Entry struct {
	// Time is zero for a line without a timestamp, as in a stack trace.
	Time    time.Time
	IsError bool
	// Text is the message followed by its fields.
	Text string

	// message and err are set for a structured entry with an err field.
	message, err string
	// isFatal marks klog's severity F.
	isFatal bool
}

// String formats the entry for display.
func (e Entry) String() string {
	if e.Time.IsZero() {
		return e.Text
	}

	level := "info "
	if e.IsError {
		level = "error"
	}

	return e.Time.Format("2006-01-02 15:04:05.000") + " " + level + " " + e.Text
}

var klogHeader = regexp.MustCompile(`^([IWEF])(\d{4} \d\d:\d\d:\d\d\.\d+) +\d+ [^ ]+\] `)

// Parse parses a line in either format, and returns any other line as the Text.
// The text format has no year, so it is taken from now.
func Parse(line string, now time.Time) Entry {
	var fields map[string]json.RawMessage
	if strings.HasPrefix(line, "{") && json.Unmarshal([]byte(line), &fields) == nil && fields["msg"] != nil {
		return fromJSON(fields)
	}

	entry := Entry{Text: line}

	if header := klogHeader.FindStringSubmatch(line); header != nil {
		entry = Entry{IsError: header[1] == "E" || header[1] == "F", isFatal: header[1] == "F", Text: line[len(header[0]):]}

		entry.Time, _ = time.ParseInLocation("2006 0102 15:04:05", strconv.Itoa(now.Year())+" "+header[2], now.Location())
		if entry.Time.After(now.AddDate(0, 0, 1)) {
			entry.Time = entry.Time.AddDate(-1, 0, 0)
		}
	}

	if message, value, ok := strings.Cut(entry.Text, `" err=`); ok {
		entry.message, entry.err = strings.TrimPrefix(message, `"`), value
		if quoted, err := strconv.QuotedPrefix(value); err == nil {
			entry.err, _ = strconv.Unquote(quoted)
		}
	}

	return entry
}

func fromJSON(fields map[string]json.RawMessage) Entry {
	var millis float64

	// The kubelet omits the verbosity from errors only.
	entry := Entry{IsError: fields["v"] == nil}
	_, _, _ = json.Unmarshal(fields["msg"], &entry.message), json.Unmarshal(fields["err"], &entry.err), json.Unmarshal(fields["ts"], &millis)

	if millis > 0 {
		entry.Time = time.UnixMicro(int64(millis * 1e3))
	}

	entry.Text = strings.TrimSpace(entry.message)
	if entry.err != "" {
		entry.Text += ": " + entry.err
	}

	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains([]string{"ts", "caller", "msg", "v", "logger", "errCauses"}, key) && (key != "err" || entry.err == "") {
			entry.Text += " " + key + "=" + string(fields[key])
		}
	}

	return entry
}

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

// podFailure matches the messages of the entries in which the kubelet says why it cannot run a pod, or read its manifest.
var podFailure = regexp.MustCompile(`^(Error syncing pod|Could not process manifest file|Unable to process watch event)`)

// PodError returns the kubelet's last error since a time about a pod's name or its manifest's path, or "".
func PodError(entries []Entry, since time.Time, subjects ...string) string {
	for _, entry := range slices.Backward(entries) {
		about := func(subject string) bool { return strings.Contains(entry.Text, subject) }

		if podFailure.MatchString(entry.message) && !entry.Time.Before(since) && slices.ContainsFunc(subjects, about) {
			return entry.err
		}
	}

	return ""
}
