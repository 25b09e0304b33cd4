package sandbox

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPollReportsTheLastError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		refused, calls := errors.New("refused"), 0
		err := poll(ctx, func(ctx context.Context) error {
			if calls++; calls < 3 {
				return refused
			}
			<-ctx.Done()
			return ctx.Err()
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, refused)
	})
}

func TestWithLogKeepsTheEnd(t *testing.T) {
	log, cause := filepath.Join(t.TempDir(), "log"), errors.New("exited")
	assert.Equal(t, cause, withLog(cause, log))

	var lines strings.Builder
	for i := range 30 {
		_, _ = fmt.Fprintf(&lines, "line %d\n", i)
	}
	require.NoError(t, writeFile(log, []byte(lines.String()), 0o600))
	err := withLog(cause, log)
	require.ErrorIs(t, err, cause)
	require.ErrorContains(t, err, log+":\nline 10\n")
	require.ErrorContains(t, err, "line 29")
}
