//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// The unit tests crash at every write. This test samples a few points, with a real kubelet and real crashes.
func TestACrashDuringAChangeLeavesOneCompleteRevision(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "cut"})
	random := rand.New(rand.NewPCG(1, 2))

	// Each config has one number in two files, so a mixture would show.
	write := func(dir string, number int) {
		n.sh("mkdir -p %[1]s/patches; echo %s > %[1]s/patches/a.yaml; echo %[3]s > %[1]s/patches/b.yaml", dir,
			quoted(underKubelet(fmt.Sprintf("extraConfig: {maxPods: %d}", number))), quoted(underKubelet(fmt.Sprintf("extraConfig: {podsPerCore: %d}", number))))
	}

	current := 50
	write("/etc/keelson", current)
	n.join()
	n.sh("cp -r /etc/keelson /root/node")

	for i, step := range []string{"check", "try", "probation", "keep", "try", "probation", "keep"} {
		next, powerCut := 51+i, i >= 4
		write("/root/node", next)

		// The sleep picks a random moment for the crash; it does not wait for a condition.
		n.sh(`systemd-run --property=DefaultDependencies=no bash -c 'keelson apply -f /root/node > /root/out.%[1]d 2>&1'
until grep -qsE '^(%s|Refused|Failed)' /root/out.%[1]d; do sleep 0.002; done; sleep %.3[3]f`, i, step, random.Float64()*map[string]float64{"probation": 1, "try": 0.1}[step])

		if powerCut {
			n.must(n.Reboot(n.ctx()))
		} else {
			n.killAgent()
		}

		n.start()
		n.healthy()
		n.ready(n.Name)

		said := n.sh("cat /root/out.%d", i)
		if strings.Contains(n.sh("cat /etc/keelson/patches/a.yaml"), fmt.Sprint(next)) {
			current = next
		} else {
			assert.NotContains(t, said, "is active.", "an acknowledged change was lost")
		}

		t.Logf("at %s, power cut %t: %d", step, powerCut, current)
		assert.NotRegexp(t, "Refused|Failed", said)
		assert.Equal(t, "2", n.sh("grep -l ': %d' /etc/keelson/patches/* | wc -l", current))
		assert.Len(t, n.kubelets(), 1)
		n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool {
			return int(c.MaxPods) == current && int(c.PodsPerCore) == current
		})
	}
}
