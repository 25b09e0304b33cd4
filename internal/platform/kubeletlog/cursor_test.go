package kubeletlog_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
)

// drain returns the new lines, with the filler of a rotation as "." and a gap as "?".
func drain(t *testing.T, c *kubeletlog.Cursor) string {
	var seen []string

	require.NoError(t, c.Drain(func(lines []string) error {
		for _, line := range lines {
			seen = append(seen, strings.Replace(line[:min(len(line), len(kubeletlog.Gap))], kubeletlog.Gap, "?", 1))
		}

		return nil
	}))

	return strings.ReplaceAll(strings.Join(seen, " "), strings.Repeat(".", len(kubeletlog.Gap)), ".")
}

func TestACursorReadsEachLineOnce(t *testing.T) {
	// A step is a line to write, or one of the words below. "read" and "restart" show in the result as "|".
	for steps, want := range map[string]string{
		"a read b c read read":                        "a | b c | |",
		"a read b restart c read":                     "a | | b c |",
		"a read b rotate c read d read":               "a | b . c | d |",
		"a read b rotate c restart read restart read": "a | | b . c | | |",
		"a read rotate read rotate b read":            "a | . | . b |",
		"a read b rotate c rotate d read":             "a | ? c . d |",
		"aa read truncate b read":                     "aa | b |",
		"a read remove b read":                        "a | b |",
		"a rotate b read remove-rotated c read":       "a . b | c |",
		"a read b full-disk c read":                   "a | ? c |",
		"a forget restart b read":                     "| b |",
		"a read truncate b restart c read":            "a | | c |",
		"a fail read":                                 "a |",
		"half read rest read":                         "| half-rest |",
		"password=secret read":                        "password=*** |",
	} {
		log := kubeletlog.In(t.TempDir())
		write(t, log, "older\n")

		cursor, name, stamp := log.Cursor(), string(log), time.Now()

		var got []string

		rotate := func() {
			write(t, log, strings.Repeat(".", kubeletlog.MaxSize)+"\n")
			require.NoError(t, log.Rotate())

			stamp = stamp.Add(time.Second)
			require.NoError(t, os.Chtimes(name+".1", stamp, stamp))
		}

		for step := range strings.FieldsSeq(steps) {
			action, known := map[string]func(){
				"read":           func() { got = append(got, drain(t, cursor), "|") },
				"restart":        func() { cursor, got = log.Cursor(), append(got, "|") },
				"fail":           func() { require.Error(t, cursor.Drain(func([]string) error { return errors.New("failed") })) },
				"rotate":         rotate,
				"full-disk":      func() { rotate(); require.NoError(t, os.Truncate(name+".1", 7)) },
				"truncate":       func() { require.NoError(t, os.Truncate(name, 0)) },
				"remove":         func() { require.NoError(t, os.RemoveAll(filepath.Dir(name))) },
				"remove-rotated": func() { require.NoError(t, os.Remove(name+".1")) },
				"forget":         func() { require.NoError(t, os.Truncate(filepath.Join(filepath.Dir(name), "position"), 3)) },
				"half":           func() { write(t, log, "half-") },
			}[step]
			if known {
				action()
			} else {
				write(t, log, step+"\n")
			}
		}

		assert.Equal(t, strings.Fields(want), strings.Fields(strings.Join(got, " ")), steps)
	}
}
