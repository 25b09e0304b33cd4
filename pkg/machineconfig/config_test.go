package machineconfig_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// exported returns only the exported fields of a Config.
func exported(c *machineconfig.Config) machineconfig.Config {
	return machineconfig.Config{Kubelet: c.Kubelet, Node: c.Node, Cluster: c.Cluster, Host: c.Host, StaticPods: c.StaticPods}
}

func TestBothSpellingsGiveTheSameSettings(t *testing.T) {
	first, second := testpki.NewCA("first").PEM, testpki.NewCA("second").PEM
	want := machineconfig.Config{
		Kubelet: machineconfig.Kubelet{
			Image: "example.com/kubelet:v1.34.3", ClusterDNS: []string{"10.0.0.53"}, ExtraArgs: map[string][]string{"v": {"2"}, "a": {"1.10", "true"}},
			ExtraConfig: `{"maxPods":50}`, CredentialProviderConfig: `{"providers":[]}`, DefaultRuntimeSeccompProfileEnabled: true, DisableManifestsDirectory: true,
		},
		Node: machineconfig.Node{
			Hostname: "a.example", RegisterWithFQDN: true, SkipRegistration: true, ValidSubnets: []string{"192.0.2.0/24", "!192.0.2.9"},
			VIPs:   []netip.Addr{netip.MustParseAddr("192.0.2.6"), netip.MustParseAddr("192.0.2.5")},
			Labels: map[string]string{"a": "1.10"}, Annotations: map[string]string{"b": "no"},
			Taints: []k8s.Taint{{Key: "a", Value: "v", Effect: "NoSchedule"}, {Key: "b", Effect: "NoExecute"}, {Key: "c", Effect: "NoSchedule"}},
		},
		Cluster: machineconfig.Cluster{
			Endpoint: "https://192.0.2.1:6443", CA: first + second, DNSDomain: "k.example", KubePrismPort: 7000,
			PodSubnets: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}, ServiceSubnets: []netip.Prefix{netip.MustParsePrefix("fd00::/112")},
			InlineManifests: []machineconfig.InlineManifest{{Name: "m", Contents: "a: ${B}"}},
		},
		Host: mustLoad(t, "").Host,
		StaticPods: []machineconfig.StaticPod{{
			Namespace: "default", Name: "web", Manifest: `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web"},"spec":{"containers":[{"image":"i","name":"c"}]}}`,
		}},
	}

	for file, certificates := range map[string][]any{
		"main.yaml":      {base64.StdEncoding.EncodeToString([]byte(first)), second},
		"documents.yaml": {first, second},
	} {
		format, err := os.ReadFile(filepath.Join("testdata", file))
		require.NoError(t, err)

		config, problems := load(fmt.Sprintf(string(format), certificates...))
		require.Empty(t, problems)
		assert.Equal(t, want, exported(config), file)
		assert.Equal(t, want, exported(mustLoad(t, merged(t, fmt.Sprintf(string(format), certificates...)))), file)
	}
}

func TestDefaults(t *testing.T) {
	config := mustLoad(t, "")

	assert.Equal(t, machineconfig.Cluster{
		DNSDomain: "cluster.local", PodSubnets: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}, ServiceSubnets: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")},
	}, config.Cluster)
	assert.Equal(t, machineconfig.Host{
		RuntimeEndpoint: "unix:///run/containerd/containerd.sock", Mode: "auto", CgroupRoot: "/",
		CredentialProviderBinDir: "/usr/local/lib/kubelet/credentialproviders", Probation: 10 * time.Second,
	}, config.Host)
	assert.False(t, mustLoad(t, kubelet("disableManifestsDirectory: false"), "{apiVersion: v1alpha1, kind: KubeletConfig}").Kubelet.DisableManifestsDirectory)
}

func TestHostConfig(t *testing.T) {
	assert.Equal(t, machineconfig.Host{
		KubeletBinary: "/k", RuntimeEndpoint: "unix:///s", Mode: "metal", ResolvConf: new(""), CgroupRoot: "/r", SystemCgroups: "/y", KubeletCgroups: "/c",
		StaticPodListURL: "https://pods.example", CredentialProviderBinDir: "/p", ClusterPatches: true,
	}, mustLoad(t, `{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, kubeletBinary: /k, runtimeEndpoint: /s, mode: metal, resolvConf: "", cgroupRoot: /r,
  systemCgroups: /y, kubeletCgroups: /c, staticPodListURL: "https://pods.example", credentialProviderBinDir: /p, probation: 0s, clusterPatches: true}`).Host)
}

func TestEncodingAndLayoutDoNotChangeTheResult(t *testing.T) {
	const clean = "machine:\n  nodeLabels: {a: \"1.10\", b: \"true\"}\n  nodeAnnotations: {c: \"😀/\"}\n  kubelet:\n    registerWithFQDN: true\n    extraConfig: {maxPods: 1000}\n"

	wide := func(order binary.AppendByteOrder, text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			data = order.AppendUint16(data, unit)
		}

		return string(data)
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")

	for name, text := range map[string]string{
		"CRLF": crlf, "CR": strings.ReplaceAll(clean, "\n", "\r"), "BOM": "\ufeff" + clean, "no final newline": strings.TrimSpace(clean),
		"UTF-16LE": wide(binary.LittleEndian, "\ufeff"+crlf), "UTF-16BE": wide(binary.BigEndian, "\ufeff"+clean), "UTF-16 without BOM": wide(binary.LittleEndian, clean),
		"UTF-16BE without BOM": wide(binary.BigEndian, clean), "joined with cat": "\ufeff# first\n\ufeff" + clean + "\x1a",
		"directive":    "%YAML 1.2\n---\n" + clean,
		"separators":   "---\n# nothing\n---\n" + clean + "---\n...\n",
		"bare scalars": strings.NewReplacer(`"`, "", "FQDN: true", "FQDN: Yes", "1000", "1_000").Replace(clean),
		"JSON": "{\n\t\"machine\": {\n\t\t\"nodeLabels\": {\"a\": 1.10, \"b\": true},\n\t\t\"nodeAnnotations\": {\"c\": \"\\ud83d\\ude00\\/\"},\n" +
			"\t\t\"kubelet\":{\"registerWithFQDN\":true,\"image\":null,\"extraArgs\":{},\"extraConfig\":{\"maxPods\":1000}}}\n}",
		"anchors": "debug: [&x {a: 1.10, b: no}, &y {a: 2}, &n 1000]\nmachine:\n  nodeLabels: {<<: [*x, *y], b: true}\n  nodeAnnotations: {c: 😀/}\n" +
			"  kubelet: {registerWithFQDN: true, extraConfig: {maxPods: *n}}",
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, exported(mustLoad(t, clean)), exported(mustLoad(t, text))) })
	}
}

func TestBrokenEncodingsAreRejected(t *testing.T) {
	for name, text := range map[string]string{
		"truncated UTF-16":          "\xff\xfe#\x00a",
		"invalid UTF-8 after a BOM": "\ufeff# \xe9",
	} {
		_, problems := load(text)
		require.Len(t, problems, 1, name)
		assert.Equal(t, "encoding", problems[0].Code, name)
	}
}

func TestCABundle(t *testing.T) {
	ca := testpki.NewCA("first").PEM
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("hunter2")}))
	config := func(bundle string) string { return fmt.Sprintf("cluster: {ca: {crt: %q}}", bundle) }

	// The bundle is written for the kubelet, so its bytes must be the same in every release.
	assert.Equal(t, ca+ca, mustLoad(t, config(ca+ca)).Cluster.CA)

	for _, bundle := range []string{key, ca + key, key + ca} {
		_, problems := load(config(bundle))
		assert.ErrorContains(t, problems.Err(), "never its key")
	}
}

func TestOriginsFollowAValueThroughPatches(t *testing.T) {
	config := mustLoad(t,
		"machine:\n  kubelet:\n    clusterDNS: [10.0.0.1]\n    extraConfig:\n      maxPods: 1\n      gone: 1",
		kubelet("extraConfig: {maxPods: 2}, clusterDNS: [10.0.0.2]"),
		kubelet("extraConfig: {$patch: replace, maxPods: 3}"),
		"- op: replace\n  path: /machine/kubelet/extraConfig/maxPods\n  value: 4",
		"apiVersion: v1alpha1\nkind: KubeNodeConfig\nlabels:\n  example.com/a: b")

	origins := func(keys ...string) (found []string) {
		for _, origin := range config.Origins(keys...) {
			found = append(found, fmt.Sprint(origin.Position, " ", origin.Value))
		}

		return found
	}

	assert.Equal(t, []string{"p3:3:10 4", "p2:1:61 3", "p1:1:44 2", "base:5:16 1"}, origins("machine", "kubelet", "extraConfig", "maxPods"))
	assert.Equal(t, []string{`p1:1:61 "10.0.0.2"`}, origins("machine", "kubelet", "clusterDNS", "1"))
	assert.Empty(t, origins("machine", "kubelet", "extraConfig", "gone"))
	assert.Equal(t, `p4:4:18: KubeNodeConfig.labels["example.com/a"]: x`,
		config.Locate(machineconfig.Problem{Message: "x"}, "machine", "nodeLabels", "example.com/a").String())
	assert.Equal(t, "base:2:3: machine.kubelet.image: x", config.Locate(machineconfig.Problem{Message: "x"}, "machine", "kubelet", "image").String())
}

func TestReadDir(t *testing.T) {
	dir := t.TempDir()
	write := func(name string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}

	found, problems := machineconfig.ReadDir(dir)
	assert.Empty(t, found)
	assert.Empty(t, problems)

	write("config.yml")

	_, problems = machineconfig.ReadDir(dir)
	require.ErrorContains(t, problems.Err(), "rename it to config.yaml")

	for _, name := range []string{"config.yaml", "patches/b.json", "patches/a.yml", "patches/c.yaml", "patches/.c.yaml.swp", "patches/d.yaml.bak"} {
		write(name)
	}

	found, problems = machineconfig.ReadDir(dir)

	var names []string
	for _, layer := range found {
		names = append(names, filepath.Base(layer.Name))
	}

	assert.Equal(t, []string{"config.yaml", "a.yml", "b.json", "c.yaml"}, names)
	require.Len(t, problems, 1)
	assert.Contains(t, problems.Lines(machineconfig.SeverityNote)[0], "d.yaml.bak: not read as a patch")

	require.NoError(t, os.Symlink("nowhere", filepath.Join(dir, "patches/e.yaml")))

	_, problems = machineconfig.ReadDir(dir)
	assert.ErrorContains(t, problems.Err(), "e.yaml: cannot be read")
}
