//go:build e2e

package conformance

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestMain(m *testing.M) {
	sandbox.Main()
	m.Run()
}

// eachKubelet runs a test for two old releases and the one under test, or for those in KUBELET_VERSIONS.
func eachKubelet(t *testing.T, test func(t *testing.T, version, binary string)) {
	current, err := provision.Version(t.Context())
	require.NoError(t, err)

	for version := range strings.FieldsSeq(cmp.Or(os.Getenv("KUBELET_VERSIONS"), "1.25.3 1.31.4 "+current)) {
		t.Run(version, func(t *testing.T) {
			t.Parallel()

			binary, err := provision.Kubelet(t.Context(), t.Output(), version)
			require.NoError(t, err)
			test(t, version, binary)
		})
	}
}

// setting is a case from pkg/kubelet's unit tests. Its expected result is ignored: the kubelet provides that.
type setting struct {
	Config    map[string]any
	Providers map[string]any
	Args      map[string]any
	Labels    map[string]string
	Taints    []k8s.Taint
	// Stricter marks what Keelson refuses on purpose, though the binary's check may not.
	Stricter bool
	// Client marks settings that a kubelet validates only if it has a kubeconfig.
	Client bool
}

func (s setting) String() string {
	return fmt.Sprint(s.Config, s.Args, s.Providers, s.Labels, s.Taints)
}

func load(t *testing.T, file string) []setting {
	text, err := os.ReadFile("../../../../pkg/kubelet/testdata/rules/" + file)
	require.NoError(t, err)

	var settings []setting

	require.NoError(t, yaml.Unmarshal(text, &settings))

	return settings
}

func (s setting) inputs(t *testing.T, version string) kubelet.Inputs {
	config, err := k8s.NewDocument(s.Config)
	require.NoError(t, err)

	providers, err := k8s.NewDocument(s.Providers)
	require.NoError(t, err)

	args := map[string]k8s.ArgValues{}

	for key, value := range s.Args {
		values := []string{fmt.Sprint(value)}
		if list, ok := value.([]any); ok {
			values = xslices.Map(list, func(item any) string { return fmt.Sprint(item) })
		}

		args[key] = k8s.ArgValues{Values: values}
	}

	return kubelet.Inputs{
		Config: k8s.KubeletConfigSpec{
			ExtraConfig: config, CredentialProviderConfig: providers, ExtraArgs: args, NodeLabels: s.Labels, NodeTaints: s.Taints,
			ClusterDNS: []string{"10.96.0.10"}, ClusterDomain: "cluster.local",
		},
		Nodename: "node-a",
		NodeIPs:  []netip.Addr{netip.MustParseAddr("192.0.2.10")},
		Profile: host.HostProfileSpec{
			KubeletVersion: version, RuntimeEndpoint: "unix:///run/containerd/containerd.sock", Mode: host.ModeContainer,
			ResolvConf: "/etc/resolv.conf", CgroupRoot: "/", CredentialProviderBinDir: "/usr/bin",
		},
	}
}
