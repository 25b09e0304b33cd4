package agent_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/cli"
	"github.com/keelson-project/keelson/pkg/agent"
)

// ownEvents picks the reasons that do not depend on the host.
func ownEvents(table string) string {
	return strings.Join(regexp.MustCompile(`Agent\w+|\w+Requested`).FindAllString(table, -1), " ")
}

func TestEventsAreFollowedAcrossARestart(t *testing.T) {
	t.Parallel()

	dir := shortDir(t)
	d := launch(t, dir)
	succeeds(t, "pause", d.socket)

	var stdout, stderr output

	ctx, interrupt := context.WithCancel(t.Context())
	code := make(chan int, 1)

	go func() { code <- cli.Run(ctx, []string{"events", "-f", d.socket}, nil, &stdout, &stderr) }()

	shows := func(want string) {
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, want, ownEvents(stdout.String()), stderr.String()) }, time.Minute, 10*time.Millisecond)
	}

	shows("AgentStarted PauseRequested")
	d.stop()
	assert.Equal(t, "AgentStarted PauseRequested AgentStopped", ownEvents(succeeds(t, "events", d.socket, "--state-dir", dir+"/state")))

	launch(t, dir)
	succeeds(t, "resume", d.socket)
	shows("AgentStarted PauseRequested AgentStopped AgentStarted ResumeRequested")
	assert.Equal(t, 1, strings.Count(stdout.String(), "SEVERITY"))

	interrupt()
	assert.Zero(t, <-code)
	assert.Empty(t, ownEvents(succeeds(t, "events", "--since", "1ns", d.socket)))
}

func TestEventsOfSeveralNodes(t *testing.T) {
	t.Parallel()

	pki := newPKI(t)
	a, b := launch(t, shortDir(t), agent.WithListen("127.0.0.1:0", pki)), launch(t, shortDir(t), agent.WithListen("127.0.0.1:0", pki))
	operator, reader := clientConfig(t, pki, "operator"), clientConfig(t, pki, "reader", "--node", a.address, "--node", b.address)

	succeeds(t, "pause", operator, "--node", b.address)
	succeeds(t, "pause", operator, "--node", a.address)

	var paused []string

	for decoder := json.NewDecoder(strings.NewReader(succeeds(t, "events", "-o", "json", reader))); decoder.More(); {
		var e struct{ Node, Reason, Author, Severity string }

		if require.NoError(t, decoder.Decode(&e)); e.Reason == "PauseRequested" {
			paused = append(paused, e.Node+" "+e.Author+" "+e.Severity)
		}
	}

	assert.Equal(t, []string{b.address + " alice Normal", a.address + " alice Normal"}, paused)
	assert.Regexp(t, `^NODE +TIME .*\n`+a.address+` .*AgentStarted`, succeeds(t, "events", reader))
}

func TestARemoteBundleHasWhatTheRoleMayRead(t *testing.T) {
	t.Parallel()

	pki, file := newPKI(t), t.TempDir()+"/bundle.tar.gz"
	d := launch(t, shortDir(t), append(widgets(nil, "w=secret-colour"), agent.WithListen("127.0.0.1:0", pki))...)
	reader := clientConfig(t, pki, "reader", "--node", d.address)

	comesTo(t, "secret-colour", "get", "widgets", reader)
	succeeds(t, "support", "--output", file, reader)

	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())

	all, err := exec.CommandContext(t.Context(), "tar", "-xzOf", file).Output()
	require.NoError(t, err)
	assert.NotContains(t, string(all), "secret-colour")

	for _, want := range []string{
		`AgentStarted`, `Not ready: waiting for`, `type: ControllerStatuses`, `incomplete: Widgets.example.com is left out`,
		`kubelet.log .*\n +not collected: Logs needs the role operator`, `keelsond.log .*\n +not collected: it can be read only on the node`,
	} {
		assert.Regexp(t, want, string(all))
	}

	code, _, stderr := keelson(t, "support", "--output", file, reader)
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, file+" exists")

	assert.True(t, strings.HasPrefix(succeeds(t, "support", "--output", "-", reader), "\x1f\x8b"), "standard output is gzip")

	code, _, _ = keelson(t, "support", "-o", "json", reader)
	assert.Equal(t, 2, code)

	d.stop()

	code, _, stderr = keelson(t, "support", "--output", file+".tgz", reader)
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "run `keelson support` on the node")
	assert.NoFileExists(t, file+".tgz")
}
