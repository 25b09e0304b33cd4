package service_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/service/runner"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
)

// slowRunner takes an hour to get a kubelet, and as long to start it.
type slowRunner struct{ *fakeHost }

func (slowRunner) Prepare(context.Context, *launch.Launch) error {
	time.Sleep(time.Hour)

	return nil
}

func (s slowRunner) Start(ctx context.Context, l *launch.Launch) (runner.Kubelet, error) {
	time.Sleep(time.Hour)

	return s.fakeHost.Start(ctx, l)
}

func TestAStepThatHangsIsBusyAndAPullIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		supervisor, err := service.New(service.Deps{Runner: slowRunner{h}, Probes: h, Files: files.Tree{Root: h.root}, StateDir: h.root})
		require.NoError(t, err)

		a := &agent{Supervisor: supervisor, Runtime: kit.Start(t, supervisor.Controller()), t: t}
		a.run(spec(1))

		for _, want := range []time.Duration{0, 30 * time.Minute, 0} {
			time.Sleep(30 * time.Minute)
			assert.Equal(t, want, a.Busy().Round(time.Minute))
			time.Sleep(30 * time.Minute)
		}
	})
}
