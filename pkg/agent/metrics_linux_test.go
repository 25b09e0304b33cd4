package agent_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/pkg/agent"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// serves waits for a page's status code and body to match.
func (d *daemon) serves(t *testing.T, path, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+d.metrics+path, nil)
		require.NoError(c, err)
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		require.NoError(c, err)

		defer func() { _ = response.Body.Close() }()

		body, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		assert.Regexp(c, want, fmt.Sprint(response.StatusCode, " ", string(body)))
	}, time.Minute, 10*time.Millisecond)
}

func TestReadyOnceEveryControllerHasTakenAStep(t *testing.T) {
	proceed, let := context.WithCancel(t.Context())
	defer let()

	d := launch(t, shortDir(t), agent.WithMetricsListen("127.0.0.1:0"), agent.WithControllers(&reconcile.Controller{
		ID: "example.Slow",
		Step: func(context.Context, *reconcile.Step) error {
			<-proceed.Done()

			return errors.New("broken")
		},
	}))

	d.serves(t, "/healthz", "^200 ")
	d.serves(t, "/readyz", "^503 waiting for the first reconcile of example.Slow\n$")
	let()
	d.serves(t, "/readyz", "^200 ")
	d.serves(t, "/metrics", `keelson_controller_errors_total\{controller="example.Slow"\} [1-9]`)
	d.serves(t, "/metrics", `keelson_controller_state\{controller="example.Slow",state="failed"\} 1\n`)
	d.serves(t, "/metrics", "keelson_kubelet_healthy 0\n")
	d.serves(t, "/metrics", `keelson_node_healthy 0\n(#.*\n)*keelson_node_problem\{reason="\w+"\} 1\n`)
	d.serves(t, "/debug/vars", "^404 ")
}
