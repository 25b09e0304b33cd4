package membership

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// ResetRequest asks to take the node out.
type ResetRequest struct {
	// Force leaves out the drain.
	Force        bool
	DrainTimeout time.Duration
}

// Left is how a reset ended.
type Left struct {
	Result

	SetAside, NextSteps []string
}

// Reset drains the node, stops the kubelet and its pods, and sets config and identity aside. It touches
// pods and identity only where a kubelet of this agent has run: otherwise they are another tool's.
func (m *Member) Reset(ctx context.Context, request ResetRequest, progress Progress) (left Left) {
	base, _, _ := m.found()
	_, _, noRevision := m.Changes.PlanActive(ctx)

	configured := base != nil || noRevision == nil
	if !configured && m.Supervisor.Last() == nil {
		left.Outcome = apply.Unchanged

		return left
	}

	if err := m.drain(ctx, request, configured, progress); err != nil {
		left.end(apply.Refused, err)

		return left
	}

	left.Outcome = apply.Refused

	if err := m.exclusively(ctx, func(ctx context.Context) error { return m.leave(ctx, &left, progress) }); err != nil {
		left.end(left.Outcome, err)
	}

	return left
}

// drain has nothing to do on a node that never joined, or whose config an earlier reset has taken.
func (m *Member) drain(ctx context.Context, request ResetRequest, configured bool, progress Progress) error {
	const force = "\n`keelson reset --force` does without a drain, and kills the pods"

	switch last := m.Supervisor.Last(); {
	case m.Supervisor.Paused():
		return errors.New("the node is paused; run `keelson resume` first")
	case request.Force || !configured || last == nil || m.Supervisor.Files.Credentials(last).ClientExpires.IsZero():
		return nil
	}

	// An agent that has just started is still making contact.
	nodestate.Until(ctx, m.State, 5*time.Second, func(s nodestate.Snapshot) bool { return s.Node.Nodename != "" && !s.Node.Stale })

	switch s := nodestate.Read(ctx, m.State); {
	case !s.Node.Stale && s.Node.Nodename != "" && s.Node.UID == "":
		return nil // an administrator has deleted the Node, and its pods go with it
	case s.Node.UID == "" || s.Node.Stale || s.Service.PID == 0:
		return errors.New("the node cannot be drained, since its kubelet is not in touch with the cluster; see `keelson status`" + force)
	}

	if err := m.Cluster.Drain(ctx, request.DrainTimeout, func(text string) { progress("drain", text) }); err != nil {
		return fmt.Errorf("%w%s", err, force)
	}

	return nil
}

func (m *Member) leave(ctx context.Context, left *Left, progress Progress) error {
	label, last := asideLabel("reset"), (*launch.Launch)(nil)

	progress("stop", "stopping the kubelet, and setting the config aside")

	left.Outcome = apply.Pending

	err := m.clear(ctx, label, []string{m.patchPath("")}, func() error {
		if last = m.Supervisor.Last(); last == nil {
			return nil
		}

		progress("clear", "removing the pods, and setting the identity aside")

		if err := cri.RemovePods(ctx, last.RuntimeEndpoint()); err != nil {
			left.warn(fmt.Sprintf("pods may still run (%v); remove them with `crictl rmp --all --force`, or reboot", err))
		} else if err := m.Supervisor.Files.UnmountVolumes(last); err != nil {
			left.warn(fmt.Sprintf("volumes are still mounted (%v); unmount them before you remove %s", err, last.RootDir()))
		}

		return m.Supervisor.Files.Leave(label)
	})

	for _, dir := range []string{m.ConfigDir, m.StateDir, kubelet.CertDir} {
		if _, err := os.Stat(filepath.Join(dir, label)); err == nil {
			left.SetAside = append(left.SetAside, filepath.Join(dir, label))
		}
	}

	if err != nil {
		return err
	}

	m.Logger.Info("the node is reset; what it had is in " + strings.Join(left.SetAside, ", "))

	if left.Outcome = apply.Applied; last != nil {
		left.Nodename, left.NextSteps = last.Nodename(), nextSteps(last)
	}

	return nil
}

func nextSteps(last *launch.Launch) (steps []string) {
	if last.Registers() {
		steps = append(steps,
			"Delete the Node, which a node may not do itself: kubectl delete node "+last.Nodename(),
			"Before the host changes hands, delete what was set aside: a node's certificate cannot be revoked, and works until it expires.")
	}

	steps = append(steps, "Remove the CNI plugin's config from /etc/cni/net.d, and reboot to clear its links and kube-proxy's rules, if the host is to join another cluster.")

	if systemd.Masked() {
		steps = append(steps, "To use kubeadm here again: "+systemd.HowToUnmask()+" && kubeadm reset")
	}

	return steps
}
