package podimpact_test

import (
	"fmt"
	"testing"

	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight/podimpact"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestHandover(t *testing.T) {
	kubelet := func(version string, args ...string) *launch.Launch {
		spec := k8s.KubeletSpecSpec{Version: version, Binary: "/bin/kubelet", Args: args, Config: `{"staticPodPath":"/etc/kubernetes/manifests","staticPodURL":"http://pods"}`}

		return ensure.Value(launch.New(spec, k8s.KubeletSecretsSpec{}, nil))
	}
	node := busyNode()
	node.Status.ServerVersion = "1.35.0"

	for want, to := range map[string]*launch.Launch{
		`^\[\]$`: kubelet("1.34.3", "--container-runtime-endpoint=/var/run/containerd/containerd.sock"),
		"recreate static pods: n/static.*install kubelet 1.34.3 as /bin/kubelet": kubelet("1.34.4"),
		"more than 3 releases behind":                                            kubelet("1.31.0"),
		"room for 1 of 3 pods.*remove these":                                     kubelet("1.34.3", "--max-pods=1"),
		"abandons every pod":                                                     kubelet("1.34.3", "--container-runtime-endpoint=/run/other.sock"),
		"staticPodURL may stop":                                                  kubelet("1.34.3", "--manifest-url="),
		"no longer read .*manifests.*n/static":                                   kubelet("1.34.3", "--pod-manifest-path=/other"),
	} {
		found := fmt.Sprint(podimpact.Handover(kubelet("1.34.3"), to, node))
		assert.Regexp(t, want, found)
		assert.NotContains(t, found, "--force")
	}
}
