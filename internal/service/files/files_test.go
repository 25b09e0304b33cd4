package files_test

import (
	"crypto/ecdsa"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/service/files"
	"github.com/keelson-project/keelson/internal/test/testpki"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

const (
	clientCertificate  = kubelet.CertDir + "/kubelet-client-current.pem"
	servingCertificate = kubelet.CertDir + "/kubelet.crt"
	servingKey         = kubelet.CertDir + "/kubelet.key"
)

type tree struct {
	files.Tree

	t   *testing.T
	now time.Time
}

func newTree(t *testing.T) *tree { return &tree{files.Tree{Root: t.TempDir()}, t, time.Now()} }

func (f *tree) write(name, text string) {
	require.NoError(f.t, os.MkdirAll(filepath.Dir(f.Root+name), 0o700))
	require.NoError(f.t, os.WriteFile(f.Root+name, []byte(text), 0o600))
}

func (f *tree) read(name string) string {
	text, _ := os.ReadFile(f.Root + name)

	return string(text)
}

func (f *tree) launch(config string, secrets k8s.KubeletSecretsSpec, args ...string) *launch.Launch {
	l, err := launch.New(k8s.KubeletSpecSpec{Version: "1.34.3", Config: k8s.Document("{" + config + "}"), Args: append([]string{"--hostname-override=a"}, args...)}, secrets, nil)
	require.NoError(f.t, err)

	return l
}

func (f *tree) standalone(config string, args ...string) *launch.Launch {
	return f.launch(config, k8s.KubeletSecretsSpec{}, args...)
}

func (f *tree) member(name, endpoint, ca string) *launch.Launch {
	return f.launch("", k8s.KubeletSecretsSpec{Endpoint: endpoint, CA: ca, BootstrapToken: "abcdef.0123456789abcdef"}, "--kubeconfig=k", "--hostname-override="+name)
}

func (f *tree) prepare(l *launch.Launch) string {
	f.now = f.now.Add(time.Second)
	changes, err := f.Prepare(l, "", f.now)
	require.NoError(f.t, err)

	return strings.Join(changes.Done, "\n")
}

func (f *tree) sync(l *launch.Launch) files.Changes {
	changes, err := f.Sync(l, f.now)
	require.NoError(f.t, err)

	return changes
}

// join does what a kubelet does once the cluster has issued its certificate.
func (f *tree) join(l *launch.Launch, signer *testpki.CA) string {
	f.prepare(l)

	certificate, key := signer.Issue("system:node:"+l.Nodename(), f.now.Add(time.Hour))
	f.write(clientCertificate, certificate+key)
	f.write(kubelet.KubeconfigPath, strings.Replace(f.read(kubelet.BootstrapKubeconfigPath), "token: ", "client-certificate: "+clientCertificate+", username: ", 1))
	f.sync(l)

	return certificate + key
}

func TestSecretFilesArePrivateAndSyncIsIdempotent(t *testing.T) {
	f, ca := newTree(t), testpki.NewCA("cluster")
	l := f.member("a", "https://api:6443", ca.PEM)
	l.Spec.CredentialProviderConfig = `{"providers":[]}`
	f.join(l, ca)

	for _, name := range []string{kubelet.ConfigPath, kubelet.BootstrapKubeconfigPath, kubelet.KubeconfigPath, kubelet.CredentialProviderConfigPath, servingKey} {
		info, err := os.Stat(f.Root + name)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode(), name)
	}

	bootstrap, err := clientcmd.RESTConfigFromKubeConfig([]byte(f.read(kubelet.BootstrapKubeconfigPath)))
	require.NoError(t, err)
	assert.Equal(t, []string{"https://api:6443", ca.PEM, "abcdef.0123456789abcdef"}, []string{bootstrap.Host, string(bootstrap.CAData), bootstrap.BearerToken})
	assert.Zero(t, f.sync(l))

	l.Spec.CredentialProviderConfig = ""
	f.sync(l)
	assert.NoFileExists(t, f.Root+kubelet.CredentialProviderConfigPath)
}

func TestTheBootstrapKubeconfigKeepsItsBytes(t *testing.T) {
	f := newTree(t)
	f.sync(f.member("a", "https://api", "ca"))

	assert.Equal(t, `apiVersion: v1
kind: Config
current-context: node
contexts: [{name: node, context: {cluster: cluster, user: kubelet}}]
clusters: [{name: cluster, cluster: {server: "https://api", certificate-authority-data: "Y2E="}}]
users: [{name: kubelet, user: {token: "abcdef.0123456789abcdef"}}]
`, f.read(kubelet.BootstrapKubeconfigPath))
}

func TestOnlyOurOwnStaticPodsArePruned(t *testing.T) {
	f := newTree(t)
	f.write(kubelet.ManifestsDir+"/etcd.yaml", "theirs")
	f.write(kubelet.ManifestsDir+"/keelson_default_old.json", "stale")

	l := f.standalone(`"staticPodPath":"` + kubelet.PrivateManifestsDir + `"`)
	l.Pods = map[string]k8s.Document{"default_new": "{}"}
	f.sync(l)

	found, err := filepath.Glob(f.Root + "/etc/kubernetes/*manifests/*")
	require.NoError(t, err)
	assert.Equal(t, []string{f.Root + kubelet.PrivateManifestsDir + "/keelson_default_new.json", f.Root + kubelet.ManifestsDir + "/etcd.yaml"}, found)
}

func TestIdentity(t *testing.T) {
	cluster, other, hidden := testpki.NewCA("cluster"), testpki.NewCA("other"), testpki.NewCA("for kubelets")

	for name, c := range map[string]struct {
		signer             *testpki.CA
		name, endpoint, ca string
		kept               bool
	}{
		"a new endpoint":                   {cluster, "a", "https://moved", cluster.PEM, true},
		"a second CA":                      {cluster, "a", "https://api", other.PEM + cluster.PEM, true},
		"a signer that nodes never see":    {hidden, "a", "https://moved", cluster.PEM + other.PEM, true},
		"a new name":                       {cluster, "b", "https://api", cluster.PEM, false},
		"another CA":                       {cluster, "a", "https://api", other.PEM, false},
		"another CA, with a hidden signer": {hidden, "a", "https://api", other.PEM, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newTree(t)
			before, after := f.member("a", "https://api", cluster.PEM), f.member(c.name, c.endpoint, c.ca)
			identity := f.join(before, c.signer)

			f.sync(after)
			require.Equal(t, identity, f.read(clientCertificate), "it is in use until the kubelet stops")

			if done := f.prepare(after); c.kept {
				kubeconfig, err := clientcmd.Load([]byte(f.read(kubelet.KubeconfigPath)))
				require.NoError(t, err)
				assert.Equal(t, c.endpoint+c.ca, kubeconfig.Clusters["cluster"].Server+string(kubeconfig.Clusters["cluster"].CertificateAuthorityData))
				assert.Equal(t, identity, f.read(clientCertificate))
			} else {
				assert.Contains(t, done, `backed up the identity of "a"`)
				assert.NoFileExists(t, f.Root+clientCertificate)
				assert.NoFileExists(t, f.Root+kubelet.KubeconfigPath)
			}

			// A rollback needs no token.
			before.Secrets.BootstrapToken = ""
			assert.True(t, f.CanJoin(before, f.now))
			f.prepare(before)
			assert.Equal(t, identity, f.read(clientCertificate))
			assert.Equal(t, "a", f.JoinedName())
		})
	}
}

func TestAnIdentitySurvivesTheLossOfItsLinkAndItsKubeconfig(t *testing.T) {
	f := newTree(t)
	l := f.member("a", "https://api", testpki.NewCA("cluster").PEM)
	identity := f.join(l, testpki.NewCA("for kubelets"))

	require.NoError(t, os.Rename(f.Root+clientCertificate, f.Root+kubelet.CertDir+"/kubelet-client-2026-01-01-00-00-00.pem"))
	require.NoError(t, os.Remove(f.Root+kubelet.KubeconfigPath))
	f.sync(l)
	assert.Equal(t, identity, f.read(clientCertificate))
	assert.FileExists(t, f.Root+kubelet.KubeconfigPath)
}

func TestServingCertificate(t *testing.T) {
	f := newTree(t)
	l := f.standalone("", "--node-ip=192.0.2.1,2001:db8::1")
	renewed := func(l *launch.Launch) bool {
		restart := f.sync(l).Restart
		pair, err := tls.LoadX509KeyPair(f.Root+servingCertificate, f.Root+servingKey)
		require.NoError(t, err)
		assert.IsType(t, &ecdsa.PrivateKey{}, pair.PrivateKey)
		assert.Equal(t, fmt.Sprint([]string{l.Nodename()}, l.NodeIPs()), fmt.Sprint(pair.Leaf.DNSNames, pair.Leaf.IPAddresses))

		return restart != ""
	}

	assert.True(t, renewed(l))

	f.now = f.now.AddDate(0, 10, 0)
	assert.False(t, renewed(l))

	f.now = f.now.AddDate(0, 1, 10)
	assert.True(t, renewed(l), "near its expiry")
	require.NoError(t, os.Remove(f.Root+servingKey))
	assert.True(t, renewed(l), "without its key")
	assert.True(t, renewed(f.standalone("", "--node-ip=192.0.2.2")))

	certificate, key := testpki.NewCA("a-ca@1700000000").Issue("a@1700000000", f.now.Add(-time.Hour))
	f.write(servingCertificate, certificate)
	f.write(servingKey, key)
	assert.True(t, renewed(l), "the kubelet's own, expired")
	assert.Equal(t, key, f.read(servingKey+".aside"))
}

func TestAnOperatorsServingCertificateIsLeftAlone(t *testing.T) {
	f := newTree(t)
	f.sync(f.standalone(`"tlsCertFile":"/mine.crt"`))
	f.sync(f.standalone("", "--rotate-server-certificates=true"))
	assert.NoFileExists(t, f.Root+servingCertificate)

	certificate, _ := testpki.NewCA("corporate").Issue("a", f.now.Add(-time.Hour))
	f.write(servingCertificate, certificate)
	f.sync(f.standalone(""))
	assert.Equal(t, certificate, f.read(servingCertificate))
}

func TestCheckpointsAreBackedUpOnlyWhenTheyMismatch(t *testing.T) {
	const (
		static   = `"cpuManagerPolicy":"static",`
		strict   = `"cpuManagerPolicyOptions":{"strict-cpu-reservation":"true"},`
		pinned   = `{"policyName":"static","defaultCpuSet":"0-1","entries":{"pod":{"main":"2-3"}}}`
		isolated = `{"policyName":"static","defaultCpuSet":"1-3"}`
		numa     = `{"policyName":"Static","machineState":{"0":{"memoryMap":{"memory":{"systemReserved":1073741824},"hugepages-2Mi":{}}}}}`
	)

	for _, c := range []struct {
		manager, stored, config, flag string
		matches                       bool
	}{
		{"cpu", `{"policyName":"none"}`, ``, "", true},
		{"cpu", `{"policyName":"none"}`, static + `"reservedSystemCPUs":"0"`, "", false},
		{"cpu", `{"policyName":"none"}`, ``, "--cpu-manager-policy=static", false},
		{"cpu", `{"policyName":"none"}`, static + `"maxPods":1`, "--cpu-manager-policy=none", true},
		{"cpu", `{"policyName":"no`, ``, "", false},
		{"cpu", pinned, ``, "", false},
		{"cpu", pinned, static + `"reservedSystemCPUs":"0-1"`, "", true},
		{"cpu", pinned, static + `"reservedSystemCPUs":"0"`, "--reserved-cpus=2", false},
		{"cpu", pinned, static + strict + `"reservedSystemCPUs":"0"`, "", false},
		{"cpu", `{"policyName":"static","defaultCpuSet":"0-7"}`, static + `"reservedSystemCPUs":"0"`, "", false},
		{"cpu", isolated, static + `"reservedSystemCPUs":"0"`, "", false},
		{"cpu", isolated, static + strict + `"reservedSystemCPUs":"0"`, "", true},
		{"cpu", isolated, static + strict + `"kubeReserved":{"cpu":"500m"}`, "", true},
		{"cpu", isolated, static + strict + `"kubeReserved":{"cpu":"1"},"systemReserved":{"cpu":"50m"}`, "", false},
		{"memory", `{"policyName":"None"}`, ``, "", true},
		{"memory", numa, ``, "", false},
		{"memory", numa, `"memoryManagerPolicy":"Static"`, "--reserved-memory=0:memory=1Gi", true},
		{"memory", numa, `"memoryManagerPolicy":"Static"`, "--reserved-memory=0:memory=2Gi", false},
	} {
		f, name := newTree(t), "/data/"+c.manager+"_manager_state"
		f.write("/sys/devices/system/cpu/online", "0-3\n")
		f.write(name, c.stored)
		f.prepare(f.standalone(c.config, append(strings.Fields(c.flag), "--root-dir=/data")...))

		assert.Equal(t, c.matches, f.read(name) == c.stored, c)
		assert.Equal(t, !c.matches, f.read(name+".aside") == c.stored, c)
	}
}

func TestACheckpointThatTheKubeletRefusedIsBackedUp(t *testing.T) {
	f := newTree(t)
	f.write("/var/lib/kubelet/cpu_manager_state", `{"policyName":"none"}`)
	f.write("/var/lib/kubelet/memory_manager_state", `{"policyName":"None"}`)

	_, err := f.Prepare(f.standalone(""), "Failed to start ContainerManager: start cpu manager error: checkpoint is corrupted", f.now)
	require.NoError(t, err)
	assert.NoFileExists(t, f.Root+"/var/lib/kubelet/cpu_manager_state")
	assert.FileExists(t, f.Root+"/var/lib/kubelet/memory_manager_state")
}

func TestEverySysctlThatCannotBeSetIsNamed(t *testing.T) {
	f := newTree(t)
	f.write("/proc/sys/vm/overcommit_memory", "0\n")
	f.write("/proc/sys/kernel/panic", "0\n")

	_, err := f.SetSysctls(f.standalone(""))
	require.NoError(t, err)
	assert.Equal(t, "0\n", f.read("/proc/sys/kernel/panic"))

	_, err = f.SetSysctls(f.standalone(`"protectKernelDefaults":true`))
	require.ErrorContains(t, err, "set kernel.keys.root_maxkeys=1000000, kernel.keys.root_maxbytes=25000000;")
	assert.Equal(t, "1\n10\n", f.read("/proc/sys/vm/overcommit_memory")+f.read("/proc/sys/kernel/panic"))
}

func TestAnExpiredIdentityIsBackedUpOnce(t *testing.T) {
	f, ca := newTree(t), testpki.NewCA("cluster")
	certificate, key := ca.Issue("system:node:a", f.now.Add(time.Hour))
	l := f.member("a", "https://api.test", ca.PEM)

	f.write(clientCertificate, certificate+key)
	assert.NotContains(t, f.prepare(l), "expired")

	f.now = f.now.Add(2 * time.Hour)
	assert.Contains(t, f.prepare(l), "backed up the expired identity")
	assert.NotContains(t, f.prepare(l), "expired")
	assert.Equal(t, "a", f.JoinedName())

	// The kubelet replaces the link, and refuses to replace anything else.
	_, err := os.Readlink(f.Root + clientCertificate)
	require.NoError(t, err)
	require.NoError(t, os.Remove(f.Root+clientCertificate))

	backups, _ := filepath.Glob(f.Root + clientCertificate + ".aside-*")
	require.Len(t, backups, 1)
	assert.Equal(t, certificate+key, f.read(strings.TrimPrefix(backups[0], f.Root)))
}
