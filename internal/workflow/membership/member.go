// Package membership adds a node to a cluster and removes it. A joiner joins with a bootstrap token,
// an adopter takes over kubeadm's kubelet, an undoer gives it back, and a resetter returns the agent to having no config.
// They share one lock, and submit every config that they generate to the apply loop.
package membership

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/plan/convert"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Member serves Join, Adopt, Undo and Reset while Run is running.
type Member struct{ *shared }

// shared is the part that joiner, adopter, undoer and resetter have in common.
type shared struct {
	Deps

	dir   configdir.Dir
	files files.Tree
	// jobs is the lock: Run executes one job at a time.
	jobs chan func(context.Context)
}

// New returns a Member.
func New(deps Deps) *Member {
	if deps.Root == "" {
		deps.Unit, deps.RemovePods, deps.InspectRuntime = systemd.Unit{Systemctl: systemd.Systemctl}, cri.RemovePods, cri.Inspect
	}

	return &Member{&shared{deps, configdir.Dir{Path: deps.ConfigDir}, files.Tree{Root: deps.Root}, make(chan func(context.Context))}}
}

// Progress receives each step of a request. The step "wait" gives the reason for a delay.
type Progress func(step, message string)

// Result is the result of a request. The keelson.v1 responses document what each outcome means.
type Result struct {
	Outcome  apply.Outcome
	Message  string
	Warnings []string
	Nodename string
}

func (r *Result) warn(texts ...string) { r.Warnings = append(r.Warnings, texts...) }

// Run executes requests until ctx ends. It accepts none while an adoption or an undo remains unfinished.
func (m *Member) Run(ctx context.Context) error {
	if _, hasBase, _ := m.readConfig(); !hasBase && m.neverLaunched() {
		m.Changes.Prefetch(ctx)
	}

	for ctx.Err() == nil {
		jobs, retry := m.jobs, (<-chan time.Time)(nil)

		if err := m.endUnfinished(ctx); err != nil && ctx.Err() == nil {
			m.Logger.Error("could not end an interrupted adoption or undo; will retry", zap.Error(err))

			jobs, retry = nil, time.After(5*time.Second)
		}

		select {
		case job := <-jobs:
			job(ctx)
		case <-retry:
		case <-ctx.Done():
		}
	}

	return nil
}

// endUnfinished ends an adoption or an undo that has left a journal. While that fails there may be
// no kubelet running, so the error is published as a ControllerStatus.
func (m *Member) endUnfinished(ctx context.Context) (err error) {
	if err = (&adopter{shared: m.shared}).rollBackUnfinished(ctx); err != nil {
		err = fmt.Errorf("roll back the adoption: %w", err)
	} else if err = (&undoer{shared: m.shared, progress: func(string, string) {}}).resume(ctx); err != nil {
		err = fmt.Errorf("end `keelson adopt --undo`: %w", err)
	}

	status := runtime.NewControllerStatus("config.Adoption", runtime.ControllerStatusSpec{})
	if err == nil {
		_ = m.State.Destroy(ctx, status.Metadata()) // it usually does not exist

		return nil
	}

	_ = safe.StateModify(ctx, m.State, status, func(status *runtime.ControllerStatus) error {
		*status.TypedSpec() = runtime.ControllerStatusSpec{State: runtime.ControllerFailed, Message: err.Error()}

		return nil
	})

	return err
}

// neverLaunched reports whether this agent has never run a kubelet. An unreadable launch.json means that it has.
func (s *shared) neverLaunched() bool {
	last, err := s.Supervisor.LastLaunch()

	return last == nil && err == nil
}

var errBusy = errors.New("another join, adopt or reset is still in progress; see `keelson status` and try again")

// withLock waits for the lock until ctx ends. It then runs work with the agent's context, so that
// a client that disconnects cannot interrupt it.
func (s *shared) withLock(ctx context.Context, work func(context.Context) error) error {
	done := make(chan error, 1)

	select {
	case s.jobs <- func(ctx context.Context) { done <- work(ctx) }:
		return <-done
	case <-ctx.Done():
		return errBusy
	}
}

// Deps are the dependencies of a Member.
type Deps struct {
	ConfigDir, StateDir string

	State        state.State
	Host         host.Source
	HostSettings HostSettings
	Changes      ApplyLoop
	Supervisor   Supervisor
	Cluster      Cluster
	Logger       *zap.Logger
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
	CheckHandover(ctx context.Context, last, next *launch.Launch) (kubelet.Findings, error)
}

// Supervisor is implemented by service.Supervisor.
type Supervisor interface {
	LastLaunch() (*launch.Launch, error)
	Paused() bool
	Send(context.Context, service.Command) error
}

// Cluster is implemented by nodeclient.Cluster.
type Cluster interface {
	Drain(ctx context.Context, timeout time.Duration, progress func(string)) error
	RemoveCondition(context.Context) error
	RestoreCondition()
}

// readConfig reads the config directory. The base config, if there is one, is the first file.
func (s *shared) readConfig() (_ configdir.Files, hasBase bool, _ error) {
	found, problems := s.dir.Read()

	return found, len(found) > 0 && found[0].Name == s.dir.Base(), problems.Err()
}

func (s *shared) patchPath(name string) string { return filepath.Join(s.ConfigDir, "patches", name) }

func (s *shared) plan(ctx context.Context, c *machineconfig.Config, kubelet config.Pin) (plan.Plan, error) {
	facts, err := host.Facts(ctx, s.Host, c)
	facts.Kubelet = kubelet

	return plan.Make(c, facts), err
}

// applyRequest returns a request that replaces the config with a base config and its patches.
func applyRequest(author string, files configdir.Files) apply.Request {
	wanted := &apply.Config{Base: files[0].Data}
	for _, patch := range files[1:] {
		wanted.Patches = append(wanted.Patches, machineconfig.Layer{Name: filepath.Base(patch.Name), Data: patch.Data})
	}

	return apply.Request{Cause: apply.Apply, Author: author, Config: wanted}
}

// follow forwards a change's progress, and returns its outcome. If untilStep is set, it returns
// as soon as that step is reported.
func follow(ctx context.Context, events <-chan apply.Event, untilStep string, progress Progress) (apply.Event, error) {
	for {
		select {
		case <-ctx.Done():
			return apply.Event{}, ctx.Err()
		case event, open := <-events:
			if !open {
				return apply.Event{}, errors.New("the agent stopped before the change finished")
			} else if event.Outcome != apply.InProgress || event.Step == untilStep {
				return event, nil
			}

			progress(event.Step, event.Message)
		}
	}
}

// The lookups below treat a missing or forbidden object as empty: only kubeadm clusters have all of them.

func configMapValue(ctx context.Context, client bootstrap.Client, name, key string) (string, error) {
	var configMap struct{ Data map[string]string }

	if err := client.Find(ctx, "/api/v1/namespaces/kube-system/configmaps/"+name, &configMap); err != nil {
		return "", fmt.Errorf("read %s in kube-system: %w", name, err)
	}

	return configMap.Data[key], nil
}

func clusterNetwork(ctx context.Context, client bootstrap.Client) (convert.Network, error) {
	text, err := configMapValue(ctx, client, "kubeadm-config", "ClusterConfiguration")
	if err != nil || text != "" {
		return convert.NetworkOf(text), err
	}

	var services struct{ Spec struct{ CIDRs []string } }

	if err := client.Find(ctx, "/apis/networking.k8s.io/v1/servicecidrs/kubernetes", &services); err != nil {
		return convert.Network{}, fmt.Errorf("read the service subnets: %w", err)
	}

	return convert.Network{ServiceSubnets: services.Spec.CIDRs}, nil
}

func findNode(ctx context.Context, client bootstrap.Client, name string) (node *corev1.Node, _ error) {
	if err := client.Find(ctx, "/api/v1/nodes/"+name, &node); err != nil {
		return nil, fmt.Errorf("read the Node %s: %w", name, err)
	}

	return node, nil
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// internalIPs returns the first InternalIP of each address family, which are the ones that the kubelet uses.
func internalIPs(node *corev1.Node) (addresses []netip.Addr) {
	for _, listed := range node.Status.Addresses {
		address, err := netip.ParseAddr(listed.Address)
		if err == nil && listed.Type == corev1.NodeInternalIP && !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Is4() == address.Is4() }) {
			addresses = append(addresses, address)
		}
	}

	return addresses
}
