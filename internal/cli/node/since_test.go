package node

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSinceIsAnAgeOrATime(t *testing.T) {
	now := time.Date(2026, 12, 30, 12, 0, 0, 0, time.FixedZone("", 3600))

	for text, want := range map[string]string{
		"90m": "2026-12-30 09:30:00", "2d": "2026-12-28 11:00:00", "0": "0001-01-01 00:00:00",
		"2026-12-30T03:00:00.5Z": "2026-12-30 03:00:00", "2026-12-30 03:00:07": "2026-12-30 02:00:07",
		"2026-12-30 03:00": "2026-12-30 02:00:00", "2026-12-30": "2026-12-29 23:00:00",
	} {
		since, err := parseSince(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, since.UTC().Format(time.DateTime), text)
	}

	for text, want := range map[string]string{"yesterday": "such as", "5": "such as", "99999d": "such as", "-1h": "negative", "-1d": "negative"} {
		_, err := parseSince(text, now)
		assert.ErrorContains(t, err, want, text)
	}
}
