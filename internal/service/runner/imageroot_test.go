//go:build e2e && linux

package runner_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/resources/config"
)

func (n *node) fallsBackToTheImagesRoot(t *testing.T) {
	killed, image := n.withImage(t, "killed")
	assert.ErrorContains(t, prepared(t, n.backend, killed.launch(t, image)), "killed", "this says nothing about the program")

	n.keepsTheHostsPaths(t)
	n.usesTheImagesMountHelper(t)
	n.needsNoMountAtRun(t)

	require.NoError(t, n.backend.Prune(t.Context(), []config.Pin{n.pin}))
	assertNothingLeft(t)
}

// warnings uses a new backend, as an agent does after its restart.
func (n *node) warnings(kubelet runner.Kubelet) string {
	return strings.Join(n.newBackend(stateDir).Warnings(kubelet.Info()), "\n")
}

func (n *node) keepsTheHostsPaths(t *testing.T) {
	const settings = "machine: {kubelet: {extraConfig: {volumePluginDir: /usr/local/flex}}}"

	sh(t, "mkdir -p /opt/cni /opt/app /lib/modules; touch /opt/cni/host /opt/app/host /lib/modules/host")

	for tag, own := range map[string]string{"script": "/opt/app/host", "opt": "/opt/image/start"} {
		other, image := n.withImage(t, tag)
		kubelet := other.up(t, image, settings)

		sh(t, "mkdir -p /usr/local/flex; touch /usr/local/flex/host")

		for _, name := range []string{own, "/opt/cni/host", "/lib/modules/host", "/usr/local/flex/host"} {
			assert.FileExists(t, fmt.Sprint("/proc/", kubelet.Info().PID, "/root", name), tag)
		}

		end(t, kubelet, syscall.SIGKILL)
		sh(t, "rm -r /usr/local/flex")
	}
}

// usesTheImagesMountHelper has a mount.nfs that mounts a tmpfs, since NFS would need a kernel module.
func (n *node) usesTheImagesMountHelper(t *testing.T) {
	const earlierPod = "mkdir -p /var/lib/kubelet/pods/earlier/volumes/kubernetes.io~nfs"

	other, image := n.withImage(t, "provider")

	sh(t, "rm -f /sbin/mount.nfs; "+earlierPod)

	kubelet := other.up(t, image)
	require.Contains(t, n.warnings(kubelet), "mount.nfs")

	pod := n.runPod(t, "nfs", corev1.Volume{Name: "nfs", VolumeSource: corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{Server: "127.0.0.1", Path: "/export"}}})
	assert.Contains(t, sh(t, "cat /proc/1/mountinfo"), "by-the-helper")

	require.NoError(t, n.pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	eventually(t, func(c *assert.CollectT) { assert.NotContains(c, sh(t, "cat /proc/1/mountinfo"), "by-the-helper") })
	end(t, kubelet, syscall.SIGKILL)

	sh(t, earlierPod)

	kubelet = n.up(t)
	assert.Empty(t, n.warnings(kubelet), "this image has no helper either")
	end(t, kubelet, syscall.SIGKILL)

	sh(t, "touch /sbin/mount.nfs; "+earlierPod)

	kubelet = other.up(t, image)
	assert.Empty(t, n.warnings(kubelet), "the host has the helper")
	end(t, kubelet, syscall.SIGKILL)
	sh(t, "rm /sbin/mount.nfs")
}

// needsNoMountAtRun gives containerd a mount namespace in which /run is a plain directory, since systemd needs the mount.
func (n *node) needsNoMountAtRun(t *testing.T) {
	const dropIn = "/etc/systemd/system/containerd.service.d/run.conf"

	restart := func() {
		sh(t, "systemctl daemon-reload; systemctl restart containerd")
		eventually(t, func(c *assert.CollectT) {
			_, err := n.tryPin(t, n.pin)
			assert.NoError(c, err)
		})

		n.backend = n.newBackend(stateDir)
	}

	sh(t, `mkdir -p /srv/run "${0%/*}"; printf '[Service]\nExecStart=\nExecStart=unshare -m --propagation slave sh -ec "%s"\n' "$1" >"$0"`, dropIn,
		"mount --rbind /run /srv/run; umount -l /run; mkdir -p /run/containerd /run/systemd; mount --rbind /srv/run/containerd /run/containerd; "+
			"mount --rbind /srv/run/systemd /run/systemd; umount -l /srv/run; mount --make-rshared /; exec /usr/local/bin/containerd")
	restart()

	kubelet := n.up(t)
	assert.Contains(t, n.warnings(kubelet), "/run is not a mount point")
	end(t, kubelet, syscall.SIGKILL)

	sh(t, "rm "+dropIn)
	restart()
}
