//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/testpki"
)

// untilReady measures the time from the start of a command on the host until a watch shows the Node Ready.
func (n *node) untilReady(command string) time.Duration {
	watch, err := n.rig.Cluster.Core().Nodes().Watch(n.ctx(), metav1.ListOptions{FieldSelector: "metadata.name=" + n.Name, ResourceVersion: "0"})
	n.must(err)

	defer watch.Stop()

	ready := make(chan time.Time, 1)

	go func() {
		defer close(ready)

		for event := range watch.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
			}) {
				ready <- time.Now()

				return
			}
		}
	}()

	nanoseconds, err := strconv.ParseInt(n.sh("date +%%s%%N; %s >&2", command), 10, 64)
	n.must(err)

	when, seen := <-ready
	require.True(n.t, seen, "%s never became Ready", n.Name)

	return when.Sub(time.Unix(0, nanoseconds))
}

// startIdle starts an agent that has no config, and waits until it has nothing left to do.
func (n *node) startIdle() {
	n.start()
	n.prints("ls /var/lib/keelson/verified", ".json")
	n.sh("keelson apply || true") // this returns once the agent is idle
}

// BenchmarkJoin joins fresh hosts to one cluster, one at a time: with kubeadm; with Keelson, both with the
// agent already running and including its start; and with a bare kubelet whose files are already in place,
// both without and with a serving certificate. Run it with -benchtime 7x.
func BenchmarkJoin(b *testing.B) {
	s, line := newKubeadmSite(b)
	join := strings.Replace(line, "kubeadm", "keelson", 1) + " --wait ready"

	bare := func(name string, certified bool) (*node, string) {
		n := s.kubeadmHost(b, sandbox.HostOptions{Name: name}, "/usr/lib/systemd/system")
		n.putFile("/var/lib/kubelet/config.yaml", s.admin.sh("kubectl -n kube-system get configmap kubelet-config -o jsonpath={.data.kubelet}"))
		n.putFile("/etc/kubernetes/pki/ca.crt", string(s.Cluster.CA))
		n.putFile("/etc/kubernetes/bootstrap-kubelet.conf", fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority: pki/ca.crt}}], users: [{name: u, user: {token: %s}}]}`, s.Cluster.Endpoint, strings.Fields(line)[4]))

		if certified {
			certificate, key := testpki.NewCA("serving").Issue(name, time.Now().Add(time.Hour))
			n.putFile("/var/lib/kubelet/pki/kubelet.crt", certificate)
			n.putFile("/var/lib/kubelet/pki/kubelet.key", key)
		}

		return n, "systemctl start kubelet"
	}

	ways := map[string]func(name string) (*node, string){
		"kubeadm": func(name string) (*node, string) {
			return s.kubeadmHost(b, sandbox.HostOptions{Name: name}, "/usr/lib/systemd/system"), line + anyHost
		},
		"keelson": func(name string) (*node, string) {
			n := s.host(b, sandbox.HostOptions{Name: name})
			n.startIdle()

			return n, join
		},
		"keelson-cold": func(name string) (*node, string) {
			return s.host(b, sandbox.HostOptions{Name: name}), "systemctl start " + rig.Unit + "; " + join
		},
		"bare":           func(name string) (*node, string) { return bare(name, false) },
		"bare-certified": func(name string) (*node, string) { return bare(name, true) },
	}
	times := map[string][]time.Duration{}

	for b.Loop() {
		for way, prepare := range ways {
			n, command := prepare(fmt.Sprint(way, "-", len(times[way])))
			times[way] = append(times[way], n.untilReady(command))
			n.must(n.Close())
		}
	}

	reportJoins(b, times)
}

func reportJoins(b *testing.B, times map[string][]time.Duration) {
	median := func(way string) float64 { return slices.Sorted(slices.Values(times[way]))[len(times[way])/2].Seconds() }

	for way := range times {
		b.ReportMetric(median(way)*1e3, way+"-ms")
	}

	b.ReportMetric(median("keelson")/median("kubeadm"), "keelson/kubeadm")
	b.ReportMetric(median("keelson-cold")/median("kubeadm"), "cold/kubeadm")
}
