package agent

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestAnEntryIsOneLineThatCannotActOnATerminal(t *testing.T) {
	const hostile = "é\x1b[2J\r\nforged\u009b\u202e\x7f\u2028"

	for _, format := range []string{"text", "json"} {
		var out strings.Builder

		logger, err := newLogger(&out, "info", format)
		require.NoError(t, err)
		logger.Info(hostile, zap.String("field", hostile+"\x9b"))

		assert.Regexp(t, "^[ -~\té\ufffd]+\n$", out.String())

		if format == "json" {
			var entry struct{ Msg string }

			require.NoError(t, json.Unmarshal([]byte(out.String()), &entry))
			assert.Equal(t, hostile, entry.Msg)
		}
	}
}
