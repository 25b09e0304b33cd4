package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

// ResetRequest asks to remove the node from its cluster.
type ResetRequest struct {
	// Force skips the drain.
	Force        bool
	DrainTimeout time.Duration
}

// ResetResult is the result of Reset.
type ResetResult struct {
	Result

	// Backups lists the backup directories. NextSteps lists what an administrator still has to do.
	Backups, NextSteps []string
}

// resetter carries out one ResetRequest.
type resetter struct {
	*shared
	ResetRequest
	ResetResult

	progress Progress
	// last says where the pods and volumes are. It is nil if that is unknown, or if no kubelet has run.
	last *launch.Launch
}

const forceHint = "\n`keelson reset --force` skips the drain and kills the pods"

// Reset drains the node, stops the kubelet and its pods, and moves the config and the identity to backup directories.
// If this agent has never run a kubelet, the pods and the identity belong to another tool, and are not touched.
func (m *Member) Reset(ctx context.Context, request ResetRequest, progress Progress) ResetResult {
	r := &resetter{shared: m.shared, ResetRequest: request, progress: progress}

	if r.neverLaunched() && !r.hasConfig(ctx) && !r.HostSettings.Prepared() {
		r.Outcome = apply.Unchanged
	} else if err := r.withLock(ctx, func(agent context.Context) error { return r.run(agent, ctx) }); err != nil {
		r.Outcome, r.Message = cmp.Or(r.Outcome, apply.Refused), err.Error()
	}

	return r.ResetResult
}

func (r *resetter) hasConfig(ctx context.Context) bool {
	_, hasBase, _ := r.readConfig()
	_, _, err := r.Changes.PlanActive(ctx)

	return hasBase || err == nil
}

// run can be cancelled through the client's context until the drain has finished, but not afterwards.
func (r *resetter) run(ctx, client context.Context) error {
	backup := backupName("reset")

	r.progress("check", "checking that no other change is in progress")

	err := r.clear(ctx, &r.Result, backup, r.patchPath(""), func() error { return r.prepare(client) }, func() error { return r.cleanHost(ctx, backup) })

	if r.Backups = r.backupsNamed(backup); err != nil {
		return err
	}

	r.Logger.Info("the node was reset; its backups are in " + strings.Join(r.Backups, ", "))
	r.Outcome = apply.Applied

	if r.last != nil {
		r.Nodename, r.NextSteps = r.last.Nodename(), r.nextSteps()
	}

	return nil
}

// prepare runs when no other change can start, so nothing can refuse the reset after the node is drained.
func (r *resetter) prepare(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}

	// Only kubeadm can take the host's etcd member out of its cluster, so not even --force stops these pods.
	if file := r.files.ControlPlaneFile(); file != "" && !r.neverLaunched() {
		return fmt.Errorf("this is a control plane node (it has %s), and a reset would stop etcd and the API server\n"+
			"To stop using Keelson here, run `keelson adopt --undo`. To remove the node, run `keelson service stop`, `kubeadm reset` and `keelson reset --force`", file)
	}

	if err := r.drain(ctx); err != nil {
		return err
	}

	// cleanHost falls back on the active config if launch.json is unreadable.
	if _, planned, err := r.Changes.PlanActive(ctx); err == nil {
		r.last, _ = launch.New(planned.Spec, k8s.KubeletSecretsSpec{}, nil)
	}

	r.Outcome = apply.Pending
	r.progress("stop", "stopping the kubelet and backing up the config")

	return nil
}

// drain is skipped if the node never joined, or if an interrupted reset has already removed its config.
func (r *resetter) drain(ctx context.Context) error {
	switch last, err := r.Supervisor.LastLaunch(); {
	case r.Supervisor.Paused():
		return errors.New("the node is paused; run `keelson resume` first")
	case err != nil && !r.Force:
		return fmt.Errorf("%w%s", err, forceHint)
	case r.Force || !r.hasConfig(ctx) || !r.hasClientCertificate(last):
		return nil
	}

	// An agent that has just started may still be connecting.
	connected := nodestate.Until(ctx, r.State, 5*time.Second, func(s nodestate.Snapshot) bool { return s.Node.Nodename != "" && !s.Node.Stale })

	switch s := nodestate.Read(ctx, r.State); {
	case connected && s.Node.Nodename != "" && s.Node.UID == "":
		return nil // an administrator has deleted the Node, which deletes its pods too
	case !connected || s.Service.PID == 0:
		return errors.New("the node cannot be drained because its kubelet is not connected to the cluster; see `keelson status`" + forceHint)
	}

	if err := r.Cluster.Drain(ctx, r.DrainTimeout, func(text string) { r.progress("drain", text) }); err != nil {
		return fmt.Errorf("%w%s", err, forceHint)
	}

	return nil
}

// cleanHost removes the pods and backs up the identity, if this agent has run a kubelet.
func (r *resetter) cleanHost(ctx context.Context, backup string) error {
	last, err := r.Supervisor.LastLaunch()
	if err == nil {
		r.last = last
	}

	if r.HostSettings.Prepared() {
		defer r.progress("clear", "restoring the host's settings")
	}

	if err == nil && last == nil {
		return nil
	}

	r.progress("clear", "removing the pods and backing up the node's identity")

	if r.last != nil {
		err = r.RemovePods(ctx, r.last.RuntimeEndpoint())
	}

	if err != nil {
		r.warn(fmt.Sprintf("pods may still be running (%v); remove them with `crictl rmp --all --force`, or reboot", err))
	} else if err := r.files.UnmountVolumes(r.last); err != nil {
		r.warn(fmt.Sprintf("volumes are still mounted (%v); unmount them before you remove %s", err, r.last.RootDir()))
	}

	return r.files.Leave(backup)
}

func (r *resetter) nextSteps() (steps []string) {
	if r.last.Registers() {
		steps = append(steps,
			"Delete the Node, which a node is not allowed to do itself: kubectl delete node "+r.last.Nodename(),
			"Delete the backup directories before you give the host to someone else: a node's certificate cannot be revoked, and works until it expires.")
	}

	steps = append(steps, "Before the host joins another cluster, remove the CNI config from /etc/cni/net.d, and reboot to clear network interfaces and kube-proxy's rules.")

	if r.Unit.Masked() {
		steps = append(steps, "To use kubeadm on this host again: "+r.Unit.UnmaskCommand()+" && kubeadm reset")
	}

	return steps
}

// backupName returns the name of the backup directories for one reset or rollback.
func backupName(prefix string) string {
	return prefix + "-" + time.Now().UTC().Format("20060102T150405.000")
}

func (s *shared) backupsNamed(backup string) (found []string) {
	for _, dir := range []string{s.ConfigDir, s.StateDir, s.Root + kubelet.CertDir} {
		if _, err := os.Stat(filepath.Join(dir, backup)); err == nil {
			found = append(found, filepath.Join(dir, backup))
		}
	}

	return found
}

// clear returns the agent to having no config. Once no other change can run, it calls before, and changes
// nothing if that fails. It then moves the revisions, the base config and the patches to backup directories,
// calls whileStopped when no kubelet is running, and restores the host settings. The last launch is forgotten at the very end, so that
// an interrupted clear can be detected and repeated.
func (s *shared) clear(ctx context.Context, result *Result, backup, patches string, before, whileStopped func() error) error {
	return s.Changes.Clear(ctx, filepath.Join(s.StateDir, backup), before, func() error {
		s.removeCondition(ctx, result)

		// The base goes first: after a crash, the agent would run it without its patches.
		if err := fsutil.MoveToBackup(filepath.Join(s.ConfigDir, backup), s.dir.Base(), patches); err != nil {
			return err
		}

		// The second deletion catches what a controller was writing during the first.
		for _, step := range []func(context.Context) error{s.stopKubelet, s.deleteResources, func(context.Context) error { return whileStopped() }, s.deleteResources} {
			if err := step(ctx); err != nil {
				return err
			}
		}

		s.restoreHost(ctx, result)

		return s.Supervisor.Send(ctx, service.Forget)
	})
}

// removeCondition only warns: a node must be able to leave a cluster that it cannot reach.
func (s *shared) removeCondition(ctx context.Context, result *Result) {
	if err := s.Cluster.RemoveCondition(ctx); err != nil {
		result.warn(err.Error())
	}
}

func (s *shared) stopKubelet(ctx context.Context) error {
	const timeout = time.Minute

	limited, cancel := clock.WithTimeout(ctx, timeout)
	defer cancel()

	if err := s.Supervisor.Send(limited, service.Stop); err != nil {
		return fmt.Errorf("stop the kubelet: %w; see `keelson status`", err)
	} else if !nodestate.Until(ctx, s.State, timeout, func(node nodestate.Snapshot) bool { return node.Service.PID == 0 }) {
		return errors.New("the kubelet did not stop in time; see `keelson status`")
	}

	return nil
}

// deleteResources deletes the resources derived from a revision. Their controllers would not:
// a controller keeps its last output when an input disappears.
func (s *shared) deleteResources(ctx context.Context) error {
	ctx, cancel := clock.WithTimeout(ctx, 10*time.Second) // another controller may hold a finalizer
	defer cancel()

	for _, kind := range s.ClearOnReset {
		list, err := s.State.List(ctx, kind)
		if err != nil {
			return err
		}

		for _, r := range list.Items {
			if engine.RevisionOf(r) == 0 {
				continue
			}

			if err := s.State.TeardownAndDestroy(ctx, r.Metadata(), state.WithTeardownAndDestroyOwner(r.Metadata().Owner())); err != nil && !state.IsNotFoundError(err) {
				return fmt.Errorf("delete %s: %w", resource.String(r), err)
			}
		}
	}

	return nil
}
