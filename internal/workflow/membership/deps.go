package membership

import (
	"context"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// Deps are the dependencies of a Member.
type Deps struct {
	ConfigDir, StateDir string

	State      state.State
	Host       host.Source
	Changes    ApplyLoop
	Supervisor Supervisor
	Cluster    Drainer
	Logger     *zap.Logger
	// ClearOnReset lists the resource kinds that a reset deletes, inputs before the outputs made from them.
	ClearOnReset []resource.Kind

	// Only tests set the rest. Root is prepended to host paths, such as /proc. If it is empty, New
	// fills in the other fields for the real host.
	Root           string
	Unit           systemd.Unit
	RemovePods     func(ctx context.Context, runtimeEndpoint string) error
	InspectRuntime func(ctx context.Context, runtimeEndpoint string) (cri.Info, error)
}

// ApplyLoop is implemented by apply.Loop.
type ApplyLoop interface {
	Submit(context.Context, apply.Request) (<-chan apply.Event, error)
	Clear(ctx context.Context, backupDir string, before, then func() error) error
	PlanActive(context.Context) (*machineconfig.Config, plan.Plan, error)
	Prefetch(context.Context)
}

// Supervisor is implemented by service.Supervisor.
type Supervisor interface {
	LastLaunch() (*launch.Launch, error)
	Paused() bool
	Send(context.Context, service.Command) error
}

// Drainer is implemented by nodeclient.Cluster.
type Drainer interface {
	Drain(ctx context.Context, timeout time.Duration, progress func(string)) error
}
