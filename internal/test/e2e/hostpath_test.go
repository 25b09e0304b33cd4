//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// hostDirs maps the path of each hostPath volume to its type.
type hostDirs map[string]corev1.HostPathType

// appendLine runs a pod that adds its name to sub/file in each directory, through a subPath, and prints each file on a line.
func (n *node) appendLine(name string, dirs hostDirs) *corev1.Pod {
	n.t.Helper()

	pod := rig.NewPod(n.Name+"-"+name, n.Name)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	main := &pod.Spec.Containers[0]
	main.Command = []string{"sh", "-c", `for dir in /volumes/*; do echo $0 >>$dir/file; echo $(cat $dir/file); done; exec sleep 9999`, name}

	for dir, kind := range dirs {
		volume := fmt.Sprint("v", len(pod.Spec.Volumes))
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir, Type: &kind}}})
		main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: "/volumes/" + volume, SubPath: "sub"})
	}

	pod, err := n.rig.RunPod(n.ctx(), pod)
	n.must(err)

	return pod
}

// reads waits until a pod from appendLine has printed these lines.
func (n *node) reads(pod *corev1.Pod, want string) {
	n.t.Helper()
	n.until(func() error {
		log, err := n.rig.Cluster.Core().Pods("default").GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(n.ctx())
		if err == nil && string(log) != want {
			err = fmt.Errorf("the pod printed %q, not %q", log, want)
		}

		return err
	})
}

// readsLocalVolume runs a pod that prints "file" from a local PersistentVolume.
func (n *node) readsLocalVolume(dir, want string) {
	n.putFile("/tmp/volume.yaml", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {
  local: {path: %[2]s}, capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce],
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[1]s]}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s}, spec: {volumeName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
`, n.Name, dir))
	n.sh("kubectl --kubeconfig %s create -f /tmp/volume.yaml", n.rig.Cluster.Kubeconfig)

	pod := rig.NewPod(n.Name+"-local", n.Name)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	pod.Spec.Volumes = []corev1.Volume{{Name: "local", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: n.Name}}}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "local", MountPath: "/local"}}
	pod.Spec.Containers[0].Command = []string{"sh", "-c", "echo $(cat /local/file); exec sleep 9999"}

	pod, err := n.rig.RunPod(n.ctx(), pod)
	n.must(err)
	n.reads(pod, want)
}

// restartWithOwnMount gives a kubelet in a container a mount that the host does not have, so that it cannot share the whole root.
func (n *node) restartWithOwnMount() {
	if n.sh("ctr -n keelson containers ls -q") == "" {
		n.sh("keelson service restart")

		return
	}

	n.patch("mount", "extraMounts: [{source: /etc/hostname, destination: /link/new/name, type: bind, options: [bind, ro]}]")
	assert.Equal(n.t, n.Name, n.sh("cat /proc/%d/root/srv/linked/new/name", n.apply()))
	assert.Empty(n.t, n.sh("cat /srv/linked/new/name"))
}

func TestHostPathVolumesKeepTheirData(t *testing.T) {
	underEachRunner(t, sandbox.HostOptions{Name: "hostpath"}, func(t *testing.T, n *node, use installer) {
		n.sh("mkdir -p /srv/plain /srv/linked /srv/pod-logs /mnt/late; ln -s /srv/linked /link; ln -s /srv/pod-logs /var/log/pods")
		use(n, previousVersion())
		n.join()
		n.sh("mount -t tmpfs late /mnt/late; mkdir /mnt/late/disk")

		dirs := hostDirs{
			"/srv/plain": corev1.HostPathUnset, "/link": corev1.HostPathDirectory, "/mnt/late/disk": corev1.HostPathDirectory,
			"/srv/created": corev1.HostPathDirectoryOrCreate, "/data": corev1.HostPathDirectoryOrCreate, "/etc/app": corev1.HostPathDirectoryOrCreate,
			"/opt/app": corev1.HostPathDirectoryOrCreate, "/usr/local/app": corev1.HostPathDirectoryOrCreate,
		}

		var written []string

		for _, step := range []struct {
			name   string
			before func()
		}{
			{"first", func() {}},
			{"restarted", n.restartWithOwnMount},
			{"upgraded", func() { n.sh("rm -f /etc/keelson/patches/mount.yaml"); use(n, currentVersion()); n.apply() }},
		} {
			step.before()

			written = append(written, step.name)
			pod := n.appendLine(step.name, dirs)
			n.reads(pod, strings.Repeat(strings.Join(written, " ")+"\n", len(dirs)))

			for dir := range dirs {
				assert.Equal(t, written, strings.Fields(n.sh("cat %s/sub/file", dir)), dir)
			}

			n.sh("test -s /srv/pod-logs/*_%s/main/0.log", pod.UID)
		}

		n.readsLocalVolume("/mnt/late/disk/sub", "first restarted upgraded\n")
		assert.Equal(t, "Kubernetes v"+currentVersion(), n.sh("/proc/%d/exe --version", n.healthy()))

		t.Log("The last kubelet unmounts what the earlier ones mounted")
		n.must(n.rig.Cluster.Core().Pods("default").DeleteCollection(n.ctx(), metav1.DeleteOptions{}, metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name}))
		n.prints("grep -q volume-subpaths /proc/1/mountinfo || echo unmounted", "unmounted")

		t.Log("The kubelet has the host's mounts, each once")

		const mounts = "cut -d' ' -f5 /proc/%d/mountinfo | grep -v '^/run/\\(keelson-kubelet\\|containerd\\|netns\\)\\|/pods/' | sort"
		assert.Equal(t, n.sh(mounts, 1), n.sh(mounts, n.healthy()))
	})
}

// keepsTheReleasesSnapshot starts with the release's daemon, whose kubelet creates a subPath in its own snapshot.
func (n *node) keepsTheReleasesSnapshot(release string) {
	t, dirs := n.t, hostDirs{"/srv/data": corev1.HostPathDirectoryOrCreate}

	n.must(n.WriteFile(releaseDropIn, []byte("[Service]\nExecStart=\nExecStart="+release+"/keelsond\n"), 0o644))
	useImage(n, currentVersion())
	pid := n.join()
	n.reads(n.appendLine("old", dirs), "old\n")
	n.sh("test ! -e /srv/data/sub/file")

	t.Log("The new daemon leaves the kubelet running, and asks for a restart")
	n.sh("rm %s; systemctl daemon-reload; systemctl restart %s", releaseDropIn, rig.Unit)
	assert.Equal(t, pid, n.healthy())
	n.prints("keelson status", "started by an earlier release")

	t.Log("The restart keeps the pod's data, and the status says where")
	n.sh("keelson service restart")
	n.prints("keelson status", "may hold data")

	status := n.sh("keelson status")
	assert.NotContains(t, status, "started by an earlier release")

	advice := regexp.MustCompile("volumes, in (\\S+);.* then run `(.*)`").FindStringSubmatch(status)
	require.NotNil(t, advice, status)

	// Removing an image with --sync runs containerd's garbage collection.
	n.sh("ctr -n keelson images tag $(ctr -n keelson images ls -q | head -1) example.test/a:1; ctr -n keelson images rm --sync example.test/a:1")
	n.sh("cp -a %s/srv/data /srv; %s", advice[1], advice[2])
	n.reads(n.appendLine("new", dirs), "old new\n")
	n.prints("keelson status | grep -c 'may hold data'", "0")
}
