package node

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// sinceFlag is the value of --since. Zero means no limit.
type sinceFlag struct{ time.Time }

func addSince(command *cobra.Command, what string) *sinceFlag {
	since := &sinceFlag{}
	command.Flags().Var(since, "since", "print only "+what+" newer than this, such as 10m, 2d or '2026-12-30 03:00'")

	return since
}

func (*sinceFlag) Type() string   { return "duration" }
func (*sinceFlag) String() string { return "0s" }

func (s *sinceFlag) Set(text string) (err error) {
	s.Time, err = parseSince(text, time.Now())

	return err
}

// parseSince reads an age or a time. A time without a zone is local, like those that the commands print.
func parseSince(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}

	age, err := time.ParseDuration(text)
	if days, daysErr := strconv.ParseInt(strings.TrimSuffix(text, "d"), 10, 16); daysErr == nil && strings.HasSuffix(text, "d") {
		age, err = time.Duration(days)*24*time.Hour, nil
	}

	switch {
	case err != nil:
		return time.Time{}, errors.New("give an age such as 10m or 2d, or a time such as '2026-12-30 03:00' or 2026-12-30T03:00:00Z")
	case age < 0:
		return time.Time{}, errors.New("an age counts back from now, so it cannot be negative")
	case age == 0:
		return time.Time{}, nil
	default:
		return now.Add(-age), nil
	}
}
