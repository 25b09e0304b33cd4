package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/workflow/apply/store"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
)

// HostConfig.kubeletVersion only decides which kubelet a new revision pins. A stored revision runs its pin, whatever is installed.

func hasWantedVersion(pin config.Pin, c *machineconfig.Config) bool {
	return c.Host.KubeletVersion == "" || c.Host.KubeletVersion == pin.Version
}

// fetch pins the first of these that has the wanted version: current, the installed kubelet, and one from an earlier revision.
func (r *changeRunner) fetch(ctx context.Context, c *change, current config.Pin) (config.Pin, error) {
	wanted, progress := *c.revision.Config, func(text string) { r.report.pinning(ctx, c, text) }

	if plan.RunsImage(&wanted) {
		defer clock.Untimed(ctx)() // a pull takes as long as data keeps arriving
	}

	// An image's version does not change unless its name does, or someone asks for a moved tag.
	if !hasWantedVersion(current, &wanted) && !plan.RunsImage(&wanted) {
		current = config.Pin{}
	}

	found, err := r.Kubelets.Pin(ctx, c.configToPin(current, r.store.Good()), current, progress)
	if wanted.Host.KubeletVersion == "" || err == nil && hasWantedVersion(found, &wanted) {
		return found, err
	}

	r.pruned = false // found may be a new copy

	earlier, ok := earlierKubelet(r.store.History, &wanted)
	if !ok || c.UpgradeKubelet {
		return config.Pin{}, cmp.Or(err, versionError(&wanted, found))
	}

	if earlier.Binary != "" {
		wanted.Host.KubeletBinary = earlier.Source
	}

	return r.Kubelets.Pin(ctx, &wanted, earlier, progress)
}

// earlierKubelet returns the newest kubelet that has worked on this node, and has the config's version and source.
func earlierKubelet(history store.History, c *machineconfig.Config) (config.Pin, bool) {
	for _, r := range slices.Backward(history) {
		sameSource := r.Kubelet.Binary != "" && (c.Host.KubeletBinary == "" || c.Host.KubeletBinary == r.Kubelet.Source)
		if plan.RunsImage(c) {
			sameSource = r.Kubelet.Image != "" && c.Kubelet.Image == r.Kubelet.Source
		}

		if sameSource && (r.Phase == store.Kept || r.Phase == store.Unverified) && hasWantedVersion(r.Kubelet, c) {
			return r.Kubelet, true
		}
	}

	return config.Pin{}, false
}

// versionError says what to install.
func versionError(c *machineconfig.Config, found config.Pin) error {
	remedy := fmt.Sprintf("install kubelet %s there", c.Host.KubeletVersion)
	if plan.RunsImage(c) {
		remedy = "set machine.kubelet.image to an image of that version"
	}

	return reason.With(reason.WrongKubeletVersion,
		reconcile.Waiting("a kubelet that matches %s, but %s is version %s; %s", describeWantedVersion(c), found.Source, found.Version, remedy))
}

func describeWantedVersion(c *machineconfig.Config) string {
	return fmt.Sprintf("kubeletVersion %s (%s)", c.Host.KubeletVersion, c.Locate(machineconfig.Problem{}, "HostConfig", "kubeletVersion").Position)
}

func (k installedKubelet) versionWarning(c *machineconfig.Config) string {
	return fmt.Sprintf("%s differs from the pinned kubelet; the node switches to it only if it matches %s", k.source, describeWantedVersion(c))
}
