package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"strings"
	"sync"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/host"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// Target is the kubelet that a host is checked for.
type Target struct {
	Spec    k8s.KubeletSpecSpec
	Secrets k8s.KubeletSecretsSpec
	// Service is zero if no agent is running.
	Service runtime.ServiceSpec
}

// checker is the input of every check: the target's effective settings, and read access to the host.
type checker struct {
	*launch.Launch

	service runtime.ServiceSpec
	// explicit has fields as the config sets them, for checks that treat a default differently.
	explicit struct {
		CgroupDriver string
		FailCgroupV1 *bool
	}

	host hostFS
	// runtime and apiServer send their query at most once, and all checks share the response.
	runtime   func() runtimeFacts
	apiServer func() apiFacts

	sandboxImage func() (cri.SandboxImage, error)
}

func newChecker(ctx context.Context, target Target) (*checker, error) {
	l, err := launch.New(target.Spec, target.Secrets, nil)
	if err != nil {
		return nil, err
	}

	c := &checker{
		Launch:    l,
		service:   target.Service,
		runtime:   sync.OnceValue(func() runtimeFacts { return queryRuntime(ctx, l.RuntimeEndpoint()) }),
		apiServer: sync.OnceValue(func() apiFacts { return queryAPIServer(ctx, l, "") }),
	}

	c.sandboxImage = func() (cri.SandboxImage, error) {
		return cri.FindSandboxImage(ctx, l.RuntimeEndpoint(), c.runtime().Info)
	}

	return c, target.Spec.Config.Decode(&c.explicit)
}

// hostPath translates a path in the kubelet's config to a path on the host, through its extra mounts.
func (c *checker) hostPath(name string) string {
	if !path.IsAbs(name) {
		name = path.Join(path.Dir(kubelet.ConfigPath), name)
	}

	translated, longest := name, 0

	for _, mount := range c.Spec.ExtraMounts {
		destination := path.Clean(mount.Destination)
		if rest, inside := strings.CutPrefix(path.Clean(name)+"/", destination+"/"); inside && len(destination) >= longest {
			translated, longest = path.Join(mount.Source, rest), len(destination)
		}
	}

	return translated
}

func hostConfigKey(field string) []string { return []string{"HostConfig", field} }

// Plan returns the kubelet that an agent on this host would run for a config and its patches.
func Plan(ctx context.Context, layers ...machineconfig.Layer) (Target, error) {
	return planWith(ctx, hostSource(), installedVersion, layers...)
}

// DefaultsPlanner returns Plan for an empty config, for repeated calls. It runs no kubelet binary, and
// keeps its source of facts, so that it queries the container runtime only after that has restarted.
func DefaultsPlanner() func(context.Context) (Target, error) {
	source, noVersion := hostSource(), func(context.Context, *machineconfig.Config) string { return "" }

	return func(ctx context.Context) (Target, error) { return planWith(ctx, source, noVersion, plan.EmptyConfig()) }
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

func planWith(ctx context.Context, source host.Source, version func(context.Context, *machineconfig.Config) string, layers ...machineconfig.Layer) (Target, error) {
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
