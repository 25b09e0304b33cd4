//go:build linux && e2e

package e2e_test

import (
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

// newTalosSite starts an API server with the CA and the token of talosctl's controlplane.yaml,
// authorizes that token as a Talos control plane would, and returns worker.yaml.
func newTalosSite(t *testing.T) (*site, string) {
	talosctl, err := provision.Talosctl(t.Context(), os.Stderr)
	require.NoError(t, err)

	common, _ := shared()
	dir := t.TempDir()

	out, err := exec.CommandContext(t.Context(), talosctl, "gen", "config", "test", common.Cluster.Endpoint,
		"--kubernetes-version", currentVersion(), "--output", dir).CombinedOutput()
	require.NoError(t, err, string(out))

	var controlPlane struct {
		Cluster struct {
			Token string
			CA    struct{ Crt, Key string }
		}
	}

	read := func(name string) string { return string(ensure.Value(os.ReadFile(filepath.Join(dir, name)))) }
	require.NoError(t, yaml.NewDecoder(strings.NewReader(read("controlplane.yaml"))).Decode(&controlPlane))

	s := newSite(t, sandbox.ClusterOptions{
		CACert: ensure.Value(base64.StdEncoding.DecodeString(controlPlane.Cluster.CA.Crt)),
		CAKey:  ensure.Value(base64.StdEncoding.DecodeString(controlPlane.Cluster.CA.Key)),
	})

	id, secret, _ := strings.Cut(controlPlane.Cluster.Token, ".")
	s.admin.sh(`kubectl -n kube-system create secret generic bootstrap-token-%[1]s --type bootstrap.kubernetes.io/token --from-literal token-id=%[1]s \
  --from-literal token-secret=%s --from-literal usage-bootstrap-authentication=true --from-literal auth-extra-groups=system:bootstrappers:nodes
for role in node-bootstrapper certificates.k8s.io:certificatesigningrequests:nodeclient; do
  kubectl create clusterrolebinding talos:$role --clusterrole system:$role --group system:bootstrappers:nodes
done`, id, secret)

	return s, read("worker.yaml")
}

// prismClient calls the API server as a CNI would: through the host's loopback, with its service account's token and CA.
func prismClient(node string) *corev1.Pod {
	pod := rig.NewPod("prism", node)
	pod.Spec.HostNetwork, pod.Spec.RestartPolicy = true, corev1.RestartPolicyNever
	pod.Spec.Volumes = []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "host", MountPath: "/host"}}
	pod.Spec.Containers[0].Command = []string{"sh", "-ec", `cd /var/run/secrets/kubernetes.io/serviceaccount; cp ca.crt /host/pod-ca.crt
chroot /host /usr/local/bin/kubectl --server https://localhost:7445 --certificate-authority /pod-ca.crt --token "$(cat token)" auth whoami`}

	return pod
}

func TestTalosWorkerConfigJoinsUnchanged(t *testing.T) {
	t.Parallel()

	s, worker := newTalosSite(t)

	n := s.host(t, sandbox.HostOptions{Name: "talos-worker", NoKubelet: true})
	n.mirrorKubeletImage()
	n.putFile("/worker.yaml", worker)
	n.patch("disk", "extraConfig: {"+roomyDisk+"}")
	n.hostConfig("probation: 1s")
	n.start()
	n.sh("keelson apply -f /worker.yaml; cmp /worker.yaml /etc/keelson/config.yaml")
	n.ready(n.Name)

	_, err := s.Cluster.Core().Pods("default").Create(n.ctx(), prismClient(n.Name), metav1.CreateOptions{})
	require.NoError(t, err)
	s.admin.prints("kubectl logs prism", "system:serviceaccount:default:default")

	// KubePrism moves to the configured port, and waits while another program is using it.
	ask := func(port string) string {
		return "kubectl --kubeconfig " + s.Cluster.Kubeconfig + " --server https://127.0.0.1:" + port + " get --raw /livez/ping"
	}

	n.sh(`printf '[Unit]\nDefaultDependencies=no\n[Socket]\nListenStream=127.0.0.1:7446\n' > /etc/systemd/system/squatter.socket
printf '[Service]\nExecStart=/bin/true\n' > /etc/systemd/system/squatter.service; systemctl start squatter.socket`)
	n.write("patches/prism.yaml", "machine: {features: {kubePrism: {port: 7446}}}")
	n.hangup()
	n.firstLine("127.0.0.1:7446 to be free for KubePrism")
	assert.Contains(t, n.fails(ask("7445")), "refused")

	n.sh("systemctl stop squatter.socket")
	n.healthy()
	assert.Equal(t, "ok", n.sh("%s", ask("7446")))

	n.write("patches/prism.yaml", "machine: {features: {kubePrism: {enabled: false}}}")
	n.apply()
	n.prints(ask("7446"), "refused")
}
