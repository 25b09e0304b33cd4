// Package membership takes a node into a cluster and out of it: by a token, from kubeadm, and back to having no config.
// Every config that it makes goes down the change loop's road like any other.
package membership

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"

	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Deps is what a Member acts through.
type Deps struct {
	ConfigDir, StateDir string

	State      state.State
	Host       host.Source
	Changes    *apply.Loop
	Supervisor *service.Supervisor
	Cluster    *nodeclient.Cluster
	Logger     *zap.Logger
	// ClearOnReset has the resource kinds that a reset deletes, inputs before the outputs made from them.
	ClearOnReset []resource.Kind
}

// Member serves join, adopt and reset while Run runs.
type Member struct {
	Deps

	dir  configdir.Dir
	jobs chan func(context.Context)
}

// New makes a Member.
func New(edges Deps) *Member {
	return &Member{Deps: edges, dir: configdir.Dir{Path: edges.ConfigDir}, jobs: make(chan func(context.Context))}
}

// Progress is told of each step. The step "wait" gives the reason for a delay.
type Progress func(step, message string)

// Result is how a request ended. keelson.v1's responses say what each outcome means.
type Result struct {
	Outcome  apply.Outcome
	Message  string
	Warnings []string
	Nodename string
}

func (r *Result) warn(texts ...string) { r.Warnings = append(r.Warnings, texts...) }

func (r *Result) end(outcome apply.Outcome, err error) {
	if r.Outcome = outcome; err != nil {
		r.Message = err.Error()
	}
}

// Run does one job at a time until ctx ends. It first undoes an adoption that was cut short.
func (m *Member) Run(ctx context.Context) error {
	if base, _, _ := m.found(); base == nil && m.Supervisor.Last() == nil {
		m.Changes.Prefetch(ctx)
	}

	for ctx.Err() == nil {
		err := m.giveBack(ctx)
		if m.show(ctx, err); err != nil && ctx.Err() == nil {
			m.Logger.Error("could not undo an adoption, and will try again", zap.Error(err))
			sleep(ctx, 5*time.Second)

			continue
		}

		select {
		case job := <-m.jobs:
			job(ctx)
		case <-ctx.Done():
		}
	}

	return nil
}

// show has a status for as long as an adoption cannot be undone, since no kubelet may be running then.
func (m *Member) show(ctx context.Context, stuck error) {
	status := runtime.NewControllerStatus("config.Adoption", runtime.ControllerStatusSpec{})

	if stuck == nil {
		_ = m.State.Destroy(ctx, status.Metadata()) // which is seldom there

		return
	}

	_ = safe.StateModify(ctx, m.State, status, func(status *runtime.ControllerStatus) error {
		*status.TypedSpec() = runtime.ControllerStatusSpec{State: runtime.ControllerFailed, Message: "undo the adoption: " + stuck.Error()}

		return nil
	})
}

var errBusy = errors.New("another join, adopt or reset is still under way; see `keelson status`, and try again")

// exclusively waits for its turn as long as ctx lasts. The work is then seen through, with the agent's own context.
func (m *Member) exclusively(ctx context.Context, work func(context.Context) error) error {
	done := make(chan error, 1)

	select {
	case m.jobs <- func(ctx context.Context) { done <- work(ctx) }:
		return <-done
	case <-ctx.Done():
		return errBusy
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// found reads the config directory. The base is nil if there is none.
func (m *Member) found() (base []byte, patches configdir.Files, _ error) {
	files, problems := m.dir.Read()
	if len(files) > 0 && files[0].Name == m.dir.Base() {
		base, files = append([]byte{}, files[0].Data...), files[1:]
	}

	return base, files, problems.Err()
}

func (m *Member) patchPath(name string) string { return filepath.Join(m.ConfigDir, "patches", name) }

// proposal is a whole config, under the paths that it would have.
type proposal struct {
	base    []byte
	patches configdir.Files
}

func (m *Member) load(p proposal) (*machineconfig.Config, error) {
	loaded, problems := machineconfig.Load(machineconfig.Layer{Name: m.dir.Base(), Data: p.base}, p.patches...)

	return loaded, problems.Err()
}

func (m *Member) planOn(ctx context.Context, c *machineconfig.Config, pin config.Pin) (plan.Plan, error) {
	facts, err := host.Facts(ctx, m.Host, c)
	facts.Kubelet = pin

	return plan.Make(c, facts), err
}

func (p proposal) request(author string) apply.Request {
	wanted := &apply.Config{Base: p.base}
	for _, patch := range p.patches {
		wanted.Patches = append(wanted.Patches, machineconfig.Layer{Name: filepath.Base(patch.Name), Data: patch.Data})
	}

	return apply.Request{Cause: apply.Apply, Author: author, Config: wanted}
}

// follow passes a change's progress on, and returns its outcome, or its first report of the step until.
func follow(ctx context.Context, events <-chan apply.Event, until string, progress Progress) (apply.Event, error) {
	for {
		select {
		case <-ctx.Done():
			return apply.Event{}, ctx.Err()
		case event := <-events:
			if event.Outcome != apply.InProgress || event.Step == until {
				return event, nil
			}

			progress(event.Step, event.Message)
		}
	}
}
