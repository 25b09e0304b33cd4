package client_test

import (
	"context"
	"io"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/gen/ensure"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/keelson-project/keelson/internal/cli"
	"github.com/keelson-project/keelson/pkg/agent"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/runtime"
)

var dir = sync.OnceValue(func() string { return ensure.Value(os.MkdirTemp("", "keelson-test-")) })

func socket() string       { return dir() + "/s" }
func clientConfig() string { return dir() + "/client.yaml" }

// TestMain gives the examples a real daemon. It has no config, so it starts no kubelet.
func TestMain(m *testing.M) {
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	keelson := func(stdout io.Writer, args ...string) {
		if cli.Run(ctx, args, nil, stdout, io.Discard) != 0 {
			panic(args)
		}
	}

	keelson(io.Discard, "pki", "init", "--dir", dir(), "--host", "127.0.0.1")

	var running sync.WaitGroup

	core, log := observer.New(zap.InfoLevel)

	running.Go(func() {
		ensure.NoError(agent.Run(ctx, agent.WithConfigDir(dir()+"/config"), agent.WithStateDir(dir()+"/state"), agent.WithSocket(socket()),
			agent.WithListen("127.0.0.1:0", dir()), agent.WithLogger(zap.New(core))))
	})

	c := ensure.Value(client.New(client.WithSocket(socket())))

	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if _, err := safe.StateGetByID[*runtime.ControllerStatus](ctx, c.State(), "config.ChangeLoop"); err == nil {
			break
		}
	}

	file := ensure.Value(os.Create(clientConfig()))
	keelson(file, "pki", "client", "--dir", dir(), "--role", "reader", "--name", "alice", "--node", log.FilterMessage("started").All()[0].ContextMap()["listen"].(string))

	m.Run()
	stop()
	running.Wait()
	ensure.NoError(os.RemoveAll(dir()))
}
