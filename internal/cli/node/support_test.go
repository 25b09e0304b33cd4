package node

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/cli/term"
)

func TestTheDaemonsFlagsFillInThoseNotGiven(t *testing.T) {
	flags := pflag.NewFlagSet("support", pflag.ContinueOnError)
	stateDir, configDir, socket := flags.String("state-dir", "", ""), flags.String("config-dir", "", ""), flags.String("socket", "default", "")
	require.NoError(t, flags.Parse([]string{"--config-dir=given"}))

	useDaemonFlags(flags, "#KEELSOND_FLAGS=--socket=old\r\nKEELSOND_FLAGS=\"--listen :50000 --config-dir /c --log-level=debug \\\n --state-dir '/my state'\"\r\n")
	assert.Equal(t, []string{"/my state", "given", "default"}, []string{*stateDir, *configDir, *socket})
}

func TestAPartThatIgnoresItsContextIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, hung := time.Now(), make(chan struct{})
		defer close(hung)

		_, err := capture(t.Context(), time.Minute, func(context.Context, *term.Term) error { <-hung; return nil })
		require.EqualError(t, err, "no answer in 1m0s")
		assert.Equal(t, time.Minute, time.Since(began))
	})
}
