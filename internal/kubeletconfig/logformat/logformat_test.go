package logformat_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
)

func TestParse(t *testing.T) {
	now := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)

	for line, want := range map[string]logformat.Entry{
		`{"ts":1700000000500.0,"caller":"a.go:1","msg":"Started\n","v":0,"pod":{"name":"a"}}`: {Time: time.UnixMilli(1700000000500), Text: `Started pod={"name":"a"}`},
		`{"ts":1700000000000,"msg":"command failed","err":"no \"a\""}`:                        {Time: time.Unix(1700000000, 0), IsError: true, Text: `command failed: no "a"`},
		`E1231 23:00:00.250000     7 run.go:72] "command failed"`:                             {Time: time.Date(2026, 12, 31, 23, 0, 0, 25e7, time.UTC), IsError: true, Text: `"command failed"`},
		`{"half`: {Text: `{"half`},
	} {
		got := logformat.Parse(line, now)
		assert.Equal(t, want, logformat.Entry{Time: got.Time, IsError: got.IsError, Text: got.Text})
	}
}

const header = "0101 00:00:00.000000 1 a.go:1] "

type exit struct {
	text  string
	fatal bool
}

func TestCause(t *testing.T) {
	for output, want := range map[string]exit{
		"E" + header + "\"command failed\" err=\"x\"\nE" + header + "later": {`"command failed" err="x"`, true},
		"E" + header + "first\nE" + header + "second\nI" + header + "info":  {"second", false},
		"I" + header + "info\nSegmentation fault":                           {"Segmentation fault", false},
		"I" + header + "info": {},
	} {
		var entries []logformat.Entry
		for line := range strings.SplitSeq(output, "\n") {
			entries = append(entries, logformat.Parse(line, time.Now()))
		}

		text, fatal := logformat.Cause(entries)
		assert.Equal(t, want, exit{text, fatal}, output)
	}
}

func TestFatalError(t *testing.T) {
	for output, want := range map[string]exit{
		`{"msg":"command failed","err":"bad \"x\""}` + "\nnoise\n":        {`bad "x"`, true},
		"E" + header + `"command failed" err="bad \"x\" err=" other=1`:    {`bad "x" err=`, true},
		`"command failed" err="without a header"`:                         {"without a header", true},
		"E" + header + "\"command failed\" err=<\n\tone\n\ttwo\n >\nmore": {"\tone\n\ttwo", true},
		"F" + header + "fatal\ngoroutine 1":                               {"fatal", true},
		"panic: oops\n\ngoroutine 1":                                      {"oops", true},
		"Error: unknown flag: --x\nUsage:":                                {"unknown flag: --x", true},
		"first\nlast\n":                                                   {"last", false},
		"":                                                                {},
	} {
		text, found := logformat.FatalError(output)
		assert.Equal(t, want, exit{text, found}, output)
	}
}
