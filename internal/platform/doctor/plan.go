package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// Plan returns the kubelet that an agent on this host would run for a config and its patches.
func Plan(ctx context.Context, layers ...machineconfig.Layer) (Target, error) {
	return planWith(ctx, installedVersion, layers...)
}

// PlanDefaults is Plan for an empty config. It does not run a kubelet binary to learn its version.
func PlanDefaults(ctx context.Context) (Target, error) {
	return planWith(ctx, func(context.Context, *machineconfig.Config) string { return "" }, plan.EmptyConfig())
}

// installedVersion returns "" if there is no binary, or if the kubelet runs from an image, whose tag has the version.
func installedVersion(ctx context.Context, c *machineconfig.Config) string {
	binary, err := exec.LookPath(cmp.Or(c.Host.KubeletBinary, "kubelet"))
	if err != nil || plan.RunsImage(c) {
		return ""
	}

	version, _ := vet.Version(ctx, binary)

	return version
}

func planWith(ctx context.Context, version func(context.Context, *machineconfig.Config) string, layers ...machineconfig.Layer) (Target, error) {
	source := hostSource()
	if source == nil {
		return Target{}, errors.ErrUnsupported
	}

	c, problems := machineconfig.Load(layers[0], layers[1:]...)
	if err := problems.Err(); err != nil {
		return Target{}, err
	}

	addresses, err := source.Addresses(ctx, plan.NodeIPConfig(c).APIServer)
	if err != nil {
		return Target{}, fmt.Errorf("list the host's addresses: %w", err)
	}

	// No check needs the node's name, and source.Hostname would write to the state directory.
	facts := plan.Facts{Addresses: addresses, Environment: source.Environment(ctx, c.Host.RuntimeEndpoint)}
	facts.Hostname.Hostname = plan.PlaceholderName + ".example"
	facts.Kubelet.Binary, facts.Kubelet.Version = c.Host.KubeletBinary, version(ctx, c)
	planned := plan.Make(c, facts)

	return Target{Spec: planned.Spec, Secrets: plan.KubeletSecrets(c)}, planned.Problems.Err()
}
