package kubeletlog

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
	// Time is zero for a line that has none, as in a stack trace.
	Time    time.Time
	IsError bool
	// Text is the message and its fields.
	Text string
}

// String gives the entry for a person to read.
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

var klogHeader = regexp.MustCompile(`^([IWEF])(\d{4} \d\d:\d\d:\d\d\.\d{6}) +\d+ [^ ]+\] `)

// Parse reads a line in the kubelet's JSON or text format; any other is kept as it is.
// The text format has no year, so now supplies one.
func Parse(line string, now time.Time) Entry {
	var fields map[string]json.RawMessage
	if strings.HasPrefix(line, "{") && json.Unmarshal([]byte(line), &fields) == nil && fields["msg"] != nil {
		return fromJSON(fields)
	}

	header := klogHeader.FindStringSubmatch(line)
	if header == nil {
		return Entry{Text: line}
	}

	when, _ := time.ParseInLocation("2006 0102 15:04:05.000000", strconv.Itoa(now.Year())+" "+header[2], now.Location())
	if when.After(now.AddDate(0, 0, 1)) {
		when = when.AddDate(-1, 0, 0)
	}

	return Entry{Time: when, IsError: header[1] == "E" || header[1] == "F", Text: line[len(header[0]):]}
}

func fromJSON(fields map[string]json.RawMessage) Entry {
	var (
		message, cause string
		stamp          float64
	)

	_, _, _ = json.Unmarshal(fields["msg"], &message), json.Unmarshal(fields["err"], &cause), json.Unmarshal(fields["ts"], &stamp)

	// Errors are the entries that have no verbosity.
	entry := Entry{IsError: fields["v"] == nil, Text: strings.TrimSpace(message)}
	if stamp > 0 {
		entry.Time = time.UnixMicro(int64(stamp * 1e3))
	}

	if cause != "" {
		entry.Text += ": " + cause
	}

	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains([]string{"ts", "caller", "msg", "v", "logger", "errCauses"}, key) && (key != "err" || cause == "") {
			entry.Text += " " + key + "=" + string(fields[key])
		}
	}

	return entry
}

// fatalWords mark the line that says why the kubelet gave up, which is not always its last.
var fatalWords = regexp.MustCompile(`^"?(command failed|Failed to start ContainerManager|Failed to (run kubelet|listen and serve|register CRI auth plugins)|Error:|panic:|fatal error:)`)

// Cause returns the entry that best explains an exit, and whether the kubelet itself called it fatal.
func Cause(entries []Entry) (text string, fatal bool) {
	for _, entry := range slices.Backward(entries) {
		if fatalWords.MatchString(entry.Text) {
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
