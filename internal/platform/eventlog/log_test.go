package eventlog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func open(dir string) *Log {
	return Open(dir, strings.NewReplacer("hunter2hunter2", "***").Replace)
}

// flush writes the queue, as a daemon does when it stops.
func flush(l *Log) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	l.Run(ctx)
}

func record(l *Log, reason Reason, messages ...string) {
	for _, message := range messages {
		l.Record(Event{Reason: reason, Message: message})
	}
}

func served(t *testing.T, l *Log, since time.Time) (messages []string) {
	t.Helper()
	require.NoError(t, l.Read(t.Context(), Query{Since: since}, func(e Event) error { messages = append(messages, e.Message); return nil }))

	return messages
}

func TestEventsSurviveARestartWithoutTheirSecrets(t *testing.T) {
	dir := t.TempDir()
	first := open(dir)
	record(first, AgentStarted, "one\ntwo hunter2hunter2", strings.Repeat("x", maxMessage-8)+"hunter2hunter2"+strings.Repeat("é", 99))
	flush(first)

	second := open(dir)
	record(second, AgentStarted, "three")

	messages := served(t, second, time.Time{})
	require.Equal(t, []string{"one\ntwo ***", strings.Repeat("x", maxMessage-8) + "***éé…", "three"}, messages)

	data, err := os.ReadFile(string(In(dir)))
	require.NoError(t, err)
	require.NotContains(t, string(data), "hunter")

	info, err := os.Stat(string(In(dir)))
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode())
}

func TestDamageCostsOnlyTheDamagedLines(t *testing.T) {
	good := string(Event{Sequence: 7, Reason: AgentStarted, Message: "old"}.line())

	for name, content := range map[string]string{
		"a torn line":          good + `{"sequence":8,"rea`,
		"no last newline":      good + strings.TrimSpace(good),
		"zeros":                good + strings.Repeat("\x00", 3*maxLine),
		"other JSON and bytes": "{}\n[1]\nnull\n\xff\xfe\n" + good,
		"more than the bound":  strings.Repeat("garbage\n", maxSize/4) + good,
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(string(In(dir)), []byte(content), 0o600))

			l := open(dir)
			record(l, AgentStarted, "new")
			flush(l)
			require.Equal(t, []string{"old", "new"}, served(t, open(dir), time.Time{}))
		})
	}
}

func TestAFloodPushesOutOnlyItsOwnEvents(t *testing.T) {
	dir := t.TempDir()
	l := open(dir)
	record(l, AgentStarted, "first")

	for i := range 1500 {
		record(l, []Reason{NodeHealthy, NodeUnhealthy}[i%2], fmt.Sprint(i, " ", strings.Repeat("x", 1500)))

		if i%100 == 99 {
			flush(l)

			info, err := os.Stat(string(In(dir)))
			require.NoError(t, err)
			require.LessOrEqual(t, info.Size(), int64(maxSize))
		}
	}

	messages := served(t, open(dir), time.Time{})
	require.Equal(t, "first", messages[0])
	require.Regexp(t, "^1499 ", messages[len(messages)-1])
	require.Greater(t, len(messages), 300)
}

func TestEventsWaitForADiskThatCannotBeWritten(t *testing.T) {
	dir := t.TempDir() + "/missing"
	l := open(dir)
	record(l, AgentStarted, "first")
	record(l, NodeUnhealthy, slices.Repeat([]string{"again"}, 4*maxQueued)...)
	flush(l)

	waiting := served(t, l, time.Time{})
	require.Equal(t, "first", waiting[0])
	require.LessOrEqual(t, len(waiting), maxQueued)

	require.NoError(t, os.Mkdir(dir, 0o700))
	flush(l)
	require.Empty(t, l.queue)
	require.Equal(t, waiting, served(t, open(dir), time.Time{}))
}

func TestSinceKeepsWhatFollowsAClockThatWasSetBack(t *testing.T) {
	l, now := open(t.TempDir()), time.Now()

	for i, age := range []time.Duration{2 * time.Hour, time.Minute, 1000 * time.Hour, 0} {
		l.Record(Event{Reason: AgentStarted, Time: now.Add(-age), Message: fmt.Sprint(i)})
	}

	require.Equal(t, []string{"1", "2", "3"}, served(t, l, now.Add(-time.Hour)))
}

func TestTheFileIsNotReadAgainForTheLastEventOrANewOne(t *testing.T) {
	dir, done := t.TempDir(), errors.New("done")
	l := open(dir)
	record(l, AgentStopped, "stopped")
	record(l, AgentStarted, "first", "second")
	flush(l)

	l = open(dir)

	require.ErrorIs(t, l.Read(t.Context(), Query{Follow: true}, func(e Event) error {
		switch e.Message {
		case "second": // from now on, a read fails
			require.NoError(t, errors.Join(os.Remove(string(l.file)), os.Mkdir(string(l.file), 0o700)))
			require.Equal(t, e, l.Last(AgentStarted, AgentStopped))
			record(l, AgentStopped, "new")
		case "new":
			require.Equal(t, e, l.Last(AgentStarted, AgentStopped))

			return done
		}

		return nil
	}), done)
}

func TestAFollowerGetsEachEventOnce(t *testing.T) {
	const count = maxQueued

	l, done := open(t.TempDir()), errors.New("done")
	record(l, AgentStarted, "stored")
	flush(l)

	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})

	go func() { l.Run(ctx); close(stopped) }()
	go record(l, NodeHealthy, slices.Repeat([]string{"new"}, count-1)...)

	defer func() { cancel(); <-stopped }()

	var last uint64

	require.ErrorIs(t, l.Read(ctx, Query{Follow: true}, func(e Event) error {
		last++
		require.Equal(t, last, e.Sequence)

		if last == count {
			return done
		}

		return nil
	}), done)
}
