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
	"github.com/keelson-project/keelson/resources/host"
)

// surroundings is the part of the agent's view of a host that writes nothing.
type surroundings interface {
	Addresses(ctx context.Context, apiServer string) ([]host.Address, error)
	Environment(ctx context.Context, runtimeEndpoint string) plan.Environment
}

// Plan works out the kubelet that an agent would make of a config and its patches on this host.
func Plan(ctx context.Context, layers ...machineconfig.Layer) (Target, error) {
	return planOn(ctx, thisHost(), installedVersion, layers...)
}

// installedVersion is empty if no binary tells. An image's is read from its tag.
func installedVersion(ctx context.Context, c *machineconfig.Config) string {
	binary, err := exec.LookPath(cmp.Or(c.Host.KubeletBinary, "kubelet"))
	if err != nil || plan.RunsImage(c) {
		return ""
	}

	version, _ := vet.Version(ctx, binary)

	return version
}

func planOn(ctx context.Context, on surroundings, version func(context.Context, *machineconfig.Config) string, layers ...machineconfig.Layer) (Target, error) {
	if on == nil {
		return Target{}, errors.ErrUnsupported
	}

	c, problems := machineconfig.Load(layers[0], layers[1:]...)
	if err := problems.Err(); err != nil {
		return Target{}, err
	}

	addresses, err := on.Addresses(ctx, plan.NodeIPConfig(c).APIServer)
	if err != nil {
		return Target{}, fmt.Errorf("list the host's addresses: %w", err)
	}

	// No check needs the node's name.
	facts := plan.Facts{Addresses: addresses, Environment: on.Environment(ctx, c.Host.RuntimeEndpoint)}
	facts.Hostname.Hostname = plan.PlaceholderName + ".example"
	facts.Kubelet.Binary, facts.Kubelet.Version = c.Host.KubeletBinary, version(ctx, c)
	planned := plan.Make(c, facts)

	return Target{Spec: planned.Spec, Secrets: plan.KubeletSecrets(c)}, planned.Problems.Err()
}
