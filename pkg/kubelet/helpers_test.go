package kubelet_test

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

// edit changes the inputs of a plain worker.
type edit = func(*kubelet.Inputs)

func worker(edits ...edit) kubelet.Inputs {
	in := kubelet.Inputs{
		Config:   k8s.KubeletConfigSpec{ClusterDNS: []string{"10.96.0.10"}, ClusterDomain: "cluster.local", HasClusterCA: true},
		Nodename: "node-a",
		NodeIPs:  []netip.Addr{netip.MustParseAddr("192.0.2.20")},
		Profile: host.HostProfileSpec{
			KubeletVersion:           "1.34.3",
			RuntimeEndpoint:          "unix:///run/containerd/containerd.sock",
			Mode:                     host.ModeMetal,
			ResolvConf:               "/etc/resolv.conf",
			CgroupRoot:               "/",
			CredentialProviderBinDir: "/opt/providers",
		},
	}

	for _, apply := range edits {
		apply(&in)
	}

	return in
}

func config(text string) edit {
	return func(in *kubelet.Inputs) { in.Config.ExtraConfig = k8s.Document(text) }
}

func arg(key string, values ...string) edit {
	return func(in *kubelet.Inputs) {
		if in.Config.ExtraArgs == nil {
			in.Config.ExtraArgs = map[string]k8s.ArgValues{}
		}

		in.Config.ExtraArgs[key] = k8s.ArgValues{Values: values}
	}
}

func version(v string) edit {
	return func(in *kubelet.Inputs) { in.Profile.KubeletVersion = v }
}

func labels(labels map[string]string) edit {
	return func(in *kubelet.Inputs) { in.Config.NodeLabels = labels }
}

func taints(taints ...k8s.Taint) edit {
	return func(in *kubelet.Inputs) { in.Config.NodeTaints = taints }
}

func providers(text string) edit {
	return func(in *kubelet.Inputs) { in.Config.CredentialProviderConfig = k8s.Document(text) }
}

const oneProvider = `{"providers":[{"name":"ecr","apiVersion":"credentialprovider.kubelet.k8s.io/v1beta1",
	"matchImages":["*.example"],"defaultCacheDuration":"1h"}]}`

func standalone(in *kubelet.Inputs) { in.Config.SkipNodeRegistration = true }

func externalCloud(in *kubelet.Inputs) { in.Config.CloudProviderExternal = true }

func dualStack(in *kubelet.Inputs) {
	in.NodeIPs = append(in.NodeIPs, netip.MustParseAddr("2001:db8::20"))
}

// valid builds a spec that must have no errors.
func valid(t *testing.T, edits ...edit) k8s.KubeletSpecSpec {
	t.Helper()

	spec, findings := kubelet.Build(worker(edits...))
	require.NoError(t, findings.Err())

	return spec
}

// summary returns "code path" for each finding. A warning starts with ~, and the path omits "machine.kubelet.".
func summary(findings kubelet.Findings) []string {
	var lines []string

	for _, f := range findings {
		line := f.Code + " " + strings.TrimPrefix(strings.Join(f.Path, "."), "machine.kubelet.")
		if f.Warning {
			line = "~" + line
		}

		lines = append(lines, line)
	}

	return lines
}

// lookup returns a flag's values joined by spaces, or a dotted config field as JSON, or "absent".
func lookup(t *testing.T, spec k8s.KubeletSpecSpec, key string) string {
	t.Helper()

	var (
		values []string
		value  any
	)

	for _, arg := range spec.Args {
		if text, ok := strings.CutPrefix(arg, key+"="); ok {
			values = append(values, text)
		}
	}

	if values != nil {
		return strings.Join(values, " ")
	}

	require.NoError(t, spec.Config.Decode(&value))

	for part := range strings.SplitSeq(key, ".") {
		entries, _ := value.(map[string]any)
		if value = entries[part]; value == nil {
			return "absent"
		}
	}

	return encode(t, value)
}

func encode(t *testing.T, value any) string {
	t.Helper()

	doc, err := k8s.NewDocument(value)
	require.NoError(t, err)

	return string(doc)
}

func golden(t *testing.T, name, got string) {
	t.Helper()

	path := "testdata/" + name
	if os.Getenv("UPDATE_GOLDEN") != "" {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
	}

	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(want), got, "set UPDATE_GOLDEN=1 if the change is intended")
}
