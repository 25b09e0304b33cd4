package doctor

import (
	"context"
	"path"
	"strings"
	"sync"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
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
