package doctor

import (
	"path"
	"strings"

	"github.com/siderolabs/go-kubernetes/kubernetes/compatibility"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// subject is a Target with its settings worked out.
type subject struct {
	Target

	settings *v1beta1.KubeletConfiguration
	launch   *launch.Launch
	// written has the fields whose defaults are no ground for a refusal.
	written struct {
		CgroupDriver string
		FailCgroupV1 *bool
	}
}

func newSubject(target Target) (*subject, error) {
	l, err := launch.New(target.Spec, target.Secrets, nil)
	if err != nil {
		return nil, err
	}

	s := &subject{Target: target, settings: l.Settings, launch: l}

	return s, target.Spec.Config.Decode(&s.written)
}

func isTrue(setting *bool) bool { return setting != nil && *setting }

func hostConfig(key string) []string { return []string{"HostConfig", key} }

// minor is the 34 of kubelet 1.34, or 0 while that is unknown.
func (s *subject) minor() uint64 {
	// The library answers 1.99 for a tag that it cannot read.
	for _, image := range []string{"kubelet:v" + strings.TrimPrefix(s.Spec.Version, "v"), s.Spec.Image} {
		if minor := compatibility.VersionFromImageRef(image).Minor; minor != 99 {
			return minor
		}
	}

	return 0
}

func (s *subject) runsImage() bool { return s.Spec.Binary == "" && s.Spec.Image != "" }

// onHost returns where the host keeps a file that the kubelet's config names.
func (s *subject) onHost(name string) string {
	if !path.IsAbs(name) {
		name = path.Join(path.Dir(kubelet.ConfigPath), name)
	}

	found, depth := name, 0

	for _, mount := range s.Spec.ExtraMounts {
		at := path.Clean(mount.Destination)
		if rest, inside := strings.CutPrefix(path.Clean(name)+"/", at+"/"); inside && len(at) >= depth {
			found, depth = path.Join(mount.Source, rest), len(at)
		}
	}

	return found
}
