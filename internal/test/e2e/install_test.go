//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// inRepository runs a script on the machine, in the repository's root.
func inRepository(t *testing.T, script string, args ...string) string {
	t.Helper()

	var stderr strings.Builder

	command := exec.CommandContext(t.Context(), "bash", append([]string{"-euc", script, "bash"}, args...)...)
	command.Dir, command.Stderr = "../../..", &stderr

	out, err := command.Output()
	require.NoError(t, err, stderr.String())

	return strings.TrimSpace(string(out))
}

// bareHost has no Keelson. Its containerd is started by systemd alone, as a real host's is.
func (s *site) bareHost(t *testing.T, name string, dirs ...string) *node {
	host, err := s.StartHost(t.Context(), sandbox.HostOptions{Name: name, Dirs: dirs, NoContainerd: true})
	require.NoError(t, err)

	n := s.own(t, &rig.Node{Host: host})
	n.must(n.StartContainerd(n.ctx()))
	n.sh("systemctl enable containerd; rm -f /etc/dpkg/dpkg.cfg.d/* /usr/sbin/policy-rc.d; ! command -v keelson keelsond")

	n.patch("test", "extraConfig: {shutdownGracePeriod: 30s, "+roomyDisk+"}")
	n.hostConfig("probation: 1s")

	return n
}

func (n *node) unit(property string) string {
	return n.sh("systemctl show --value --property %s %s", property, rig.Unit)
}

// hasInstalled checks every part of an installation. The daemon must already answer.
func (n *node) hasInstalled(prefix, version string) {
	n.t.Helper()

	assert.Equal(n.t, 2, strings.Count(n.sh("keelson version"), version), "the CLI and the running daemon")
	assert.Equal(n.t, prefix+"/bin/keelsond", n.sh("readlink /proc/%s/exe", n.unit("MainPID")))
	assert.Equal(n.t, "enabled", n.unit("UnitFileState"))
	assert.Equal(n.t, "660 root:keelson", n.sh("stat -c '%%a %%U:%%G' /run/keelson/keelson.sock"))
	assert.Contains(n.t, n.sh("zcat -f %s/share/man/man1/keelson-join.1*", prefix), version)
	assert.Contains(n.t, n.sh("zcat -f %s/share/man/man8/keelsond.8*", prefix), `\fB\-\-state\-dir`)
	assert.Contains(n.t, n.sh(". %s/share/bash-completion/completions/keelson; complete -p keelson", prefix), "__start_keelson")
	assert.NotEmpty(n.t, n.sh("cd %s/share/doc/keelson; grep -ls 'Apache License' LICENSE copyright || true", prefix), "Keelson's licence")
	assert.NotEmpty(n.t, n.sh("grep -s 'Mozilla Public License' %s/share/doc/keelson/THIRD_PARTY_NOTICES || true", prefix), "the dependencies' licences")
}

// undisturbed runs a command that must leave the kubelet and the pod as they are.
func (n *node) undisturbed(format string, args ...any) {
	n.t.Helper()

	kubelets, containers := n.kubelets(), n.containers(n.Name)
	require.Len(n.t, kubelets, 1)
	require.NotEmpty(n.t, containers)

	if n.sh(format, args...); n.unit("ActiveState") == "active" {
		n.healthy()
	}

	assert.Equal(n.t, kubelets, n.kubelets())
	assert.Equal(n.t, containers, n.containers(n.Name))
}

// recoversAfterReboot starts a new pod, because the Node's Ready condition may be from before the reboot.
func (n *node) recoversAfterReboot() {
	n.must(n.Reboot(n.ctx()))

	_, err := n.rig.RunPod(n.ctx(), rig.NewPod(n.Name+"-later", n.Name))
	n.must(err)
	n.ready(n.Name)
	n.healthy()
}

// survivesUninstall removes Keelson and installs it again. The kubelet, the pod, config and state must not change.
func (n *node) survivesUninstall(prefix, remove, install string) {
	const kept = "find /etc/keelson /var/lib/keelson/revisions -type f | sort | xargs sha256sum"

	before := n.sh(kept)

	n.undisturbed("%s", remove)
	assert.Equal(n.t, "not-found inactive", n.unit("LoadState")+" "+n.unit("ActiveState"))
	assert.Empty(n.t, n.sh("find %s/{bin,lib/{systemd,sysusers.d},share/{man,doc,zsh,fish,bash-completion}} -iname '*keelson*' 2>/dev/null || true", prefix))
	assert.Equal(n.t, before, n.sh(kept))
	n.rotates(kubeletLog)

	n.undisturbed("%s", install)
}

func TestInstalling(t *testing.T) {
	t.Parallel()

	s := newSite(t, sandbox.ClusterOptions{})
	s.admin.sh("keelson cluster prepare")
	line := s.admin.sh("keelson cluster token")

	for name, install := range map[string]func(*testing.T, *site, string){"a package": installFromPackage, "a clone": installFromClone} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			install(t, s, line)
		})
	}
}

func installFromPackage(t *testing.T, s *site, joinLine string) {
	dist := t.TempDir()
	inRepository(t, `for version in v0.1.0-rc.1 v0.1.0; do make package VERSION=$version PLATFORMS=linux/$2 DIST="$1"; done`, dist, runtime.GOARCH)

	n := s.bareHost(t, "packaged", dist)
	older, newer := fmt.Sprintf("%s/keelson_0.1.0~rc.1_%s.deb", dist, runtime.GOARCH), fmt.Sprintf("%s/keelson_0.1.0_%s.deb", dist, runtime.GOARCH)
	assert.Equal(t, "3", n.sh("cd %s; sha256sum --check SHA256SUMS | grep -c OK", dist))

	n.cloudInit(older, joinLine)
	n.hasInstalled("/usr", "v0.1.0-rc.1")
	assert.Empty(t, n.sh("dpkg --verify keelson"))
	assert.Equal(t, "general", s.admin.sh(`kubectl get node %s -o jsonpath='{.metadata.labels.example\.com/pool}'`, n.Name))
	n.runPod()
	n.healthy()

	n.undisturbed("dpkg --refuse-downgrade --install %s", newer)
	n.hasInstalled("/usr", "v0.1.0")
	assert.NotContains(t, n.sh("keelson version"), "rc.1")

	n.survivesUninstall("/usr", "dpkg --remove keelson", "dpkg --install "+newer)
	n.hasInstalled("/usr", "v0.1.0")

	// An upgrade does not start a daemon that the administrator has disabled.
	n.undisturbed("systemctl disable --now keelson; dpkg --install %s", newer)
	assert.Equal(t, "disabled inactive", n.unit("UnitFileState")+" "+n.unit("ActiveState"))

	tarball := fmt.Sprintf("tar -xf %s/keelson_0.1.0_linux_%s.tar.gz -C /usr/local --strip-components 1", dist, runtime.GOARCH)
	n.survivesUninstall("/usr", "dpkg --purge keelson", tarball+"; groupdel keelson; systemd-sysusers keelson.conf; systemctl daemon-reload; systemctl enable --now keelson")
	n.hasInstalled("/usr/local", "v0.1.0")
	n.undisturbed("systemctl disable --now keelson; rm /usr/local/{bin/keelson*,lib/*/keelson.conf,lib/systemd/system/keelson.service}; groupdel keelson")

	n.withReadOnlyUsr(func() {
		n.undisturbed("cd %s; %s", dist, documentedOptInstall(t))
		n.hasInstalled("/opt", "v0.1.0")
	})
	n.undisturbed("systemctl disable --now keelson; rm /opt/bin/keelson* /etc/systemd/system/keelson.service; dpkg --install %s", newer)

	// The package is installed completely even if its group cannot be created.
	n.undisturbed("ln -s /bin/false /usr/local/bin/systemd-sysusers; dpkg --install %s; rm /usr/local/bin/systemd-sysusers", newer)
	assert.Equal(t, "install ok installed", n.sh("dpkg-query --show --showformat '${Status}' keelson"))

	n.shutDown()
	n.recoversAfterReboot()
	assert.Equal(t, "gracefully", n.sh("cat /srv/stopped"))
	n.hasInstalled("/usr", "v0.1.0")
}

// withReadOnlyUsr also puts /opt/bin/keelson on the PATH, as Flatcar does.
func (n *node) withReadOnlyUsr(do func()) {
	const remount = "for dir in /usr /usr/local/bin; do mount -o remount,bind,%s $dir; done"

	n.sh("ln -s /opt/bin/keelson /usr/local/sbin; for dir in /usr /usr/local/bin; do mountpoint $dir || mount --rbind $dir $dir; done; "+remount, "ro")
	do()
	n.sh(remount+"; rm /usr/local/sbin/keelson", "rw")
}

// documentedOptInstall returns the manual's commands that install the tarball under /opt.
func documentedOptInstall(t *testing.T) string {
	commands := inRepository(t, `sed -n '/^## A read-only/,/^The same/s/^    //p' docs/install.md`)

	return strings.NewReplacer("1.2.3", "0.1.0", "amd64", runtime.GOARCH).Replace(commands)
}

// cloudInit does what cloud-init would with the example's files and commands.
func (n *node) cloudInit(deb, joinLine string) {
	example, err := os.ReadFile("../../../examples/cloud-init.yaml")
	n.must(err)

	words := strings.Fields(joinLine)
	filled := strings.NewReplacer(
		"https://packages.example.com/keelson.deb", "file://"+deb, "PACKAGE_SHA256", n.sh("sha256sum %s", deb)[:64],
		"192.0.2.1:6443", words[2], "abcdef.0123456789abcdef", words[4], "sha256:CA_HASH", words[6],
	).Replace(string(example))

	var config struct {
		Files  []struct{ Path, Content string } `json:"write_files"`
		Runcmd []string
	}

	n.must(yaml.Unmarshal([]byte(filled), &config))

	for _, file := range config.Files {
		n.putFile(file.Path, file.Content)
	}

	n.sh("%s", strings.Join(config.Runcmd, "\n"))
}

// shutDown lets systemd stop the host for a reboot. A pod's preStop hook, which only a kubelet runs, writes /srv/stopped if the shutdown waits for it.
func (n *node) shutDown() {
	pod := rig.NewPod(n.Name+"-hooked", n.Name)
	pod.Spec.Volumes = []corev1.Volume{{Name: "srv", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv"}}}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "srv", MountPath: "/srv"}}
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
		Exec: &corev1.ExecAction{Command: []string{"/bin/sh", "-c", "sleep 2; echo gracefully > /srv/stopped"}},
	}}

	_, err := n.rig.RunPod(n.ctx(), pod)
	n.must(err)

	n.prints("systemd-inhibit --list", "kubelet")
	n.stopCleanly()
}

// stopCleanly has systemd shut the host down, and waits until it is off.
func (n *node) stopCleanly() {
	n.sh("systemd-run --on-active 1 --timer-property AccuracySec=1ms systemctl reboot")

	select {
	case <-n.Off():
	case <-n.ctx().Done():
		n.t.Fatalf("%s is still on", n.Name)
	}
}

func installFromClone(t *testing.T, s *site, joinLine string) {
	// The origin holds the files as they are now, committed or not.
	origin := filepath.Join(t.TempDir(), "keelson.git")
	inRepository(t, `git init --quiet --bare "$1"; export GIT_DIR=$1 GIT_WORK_TREE=.
git add --all; git -c user.name=test -c user.email=test@keelson.invalid -c commit.gpgSign=false commit --quiet --message snapshot; git tag --no-sign v0.2.0`, origin)

	// With the machine's caches the host needs no network, and compiles only Keelson's own packages.
	dirs := strings.Split(inRepository(t, "go env GOROOT GOMODCACHE GOCACHE"), "\n")
	n := s.bareHost(t, "cloned", append(dirs, origin)...)
	inClone := fmt.Sprintf("export PATH=%q/bin:$PATH GOMODCACHE=%q GOCACHE=%q GOPROXY=off; cd /root/keelson; ", dirs[0], dirs[1], dirs[2])

	n.sh("git clone --quiet file://%s /root/keelson", origin)

	// While other tests run, this can take longer than waitTimeout.
	_, err := n.Run(t.Context(), "bash", "-euc", inClone+"make install")
	n.must(err)
	n.hasInstalled("/usr/local", "v0.2.0")

	n.sh("%s --wait ready", joinLine)
	n.runPod()
	n.healthy()

	n.undisturbed("%s git -c user.name=test -c user.email=test@keelson.invalid commit --allow-empty --message newer; make install", inClone)
	n.hasInstalled("/usr/local", "v0.2.0+1.g"+n.sh("git -C /root/keelson rev-parse --short=7 HEAD"))

	n.survivesUninstall("/usr/local", inClone+"make uninstall", inClone+"make install")
	n.recoversAfterReboot()

	// The mount hides the volume plugin directory, which the kubelet could not have created in a read-only /usr.
	n.undisturbed("%s make uninstall; mount -t tmpfs -o ro none /usr/libexec/kubernetes", inClone)
	n.withReadOnlyUsr(func() {
		// The script is the part of `make install` that follows the build.
		assert.Contains(t, n.fails(inClone+"hack/package/install install /usr/local ''"), "make install PREFIX=/opt")
		n.undisturbed("%s make install PREFIX=/opt", inClone)
		n.hasInstalled("/opt", "v0.2.0")

		t.Log("Both kinds of kubelet start, and run a pod")

		n.sh("keelson service restart")
		n.reads(n.appendLine("process", hostDirs{"/data": corev1.HostPathDirectoryOrCreate}), "process\n")
		useImage(n, currentVersion())
		n.apply()
		n.reads(n.appendLine("image", hostDirs{"/data": corev1.HostPathDirectory}), "process image\n")

		n.undisturbed("%s make uninstall PREFIX=/opt", inClone)
		assert.Empty(t, n.sh("find /opt /etc/systemd /etc/sysusers.d -iname '*keelson*'"))
	})
}

func TestTheWatchdogRestartsOnlyAHungDaemon(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "watchdog"})
	n.putFile("/etc/systemd/system/"+rig.Unit+".d/watchdog.conf", "[Service]\nWatchdogSec=5\nRestart=always\n")
	n.putFile("/etc/default/keelson", `KEELSOND_FLAGS="--log-format json"`+"\n")
	n.join()
	n.runPod()
	assert.Contains(t, n.AgentLog(n.ctx()), `"msg":"started"`)

	for restarts, hang := range []string{"systemctl kill --kill-who=main --signal=STOP " + rig.Unit, "rm /run/keelson/keelson.sock"} {
		n.undisturbed("%s; until [[ $(systemctl show --value -p NRestarts %s) == %d ]]; do sleep 0.2; done; systemctl start %[2]s", hang, rig.Unit, restarts+1)
		assert.Equal(t, restarts+1, strings.Count(n.AgentLog(n.ctx()), "Failed with result 'watchdog'"))
	}

	t.Log("A probation that outlasts the limit for a step is no hang, but reading a FIFO in place of the patch's file is")

	n.putFile("/tmp/pods.yaml", "machine: {kubelet: {extraConfig: {maxPods: 50}}}\n---\n{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, probation: 15s}\n")
	n.sh(`mkdir -p /etc/keelson/patches; systemd-run keelson patch --name pods -p @/tmp/pods.yaml
until [ -e /var/lib/keelson/revisions/000002.json ]; do sleep 0.1; done; mkfifo /etc/keelson/patches/pods.yaml`)
	n.prints("keelson history | grep '^2 '", "active")
	assert.NotContains(t, n.AgentLog(n.ctx()), "has been stuck")

	kubelets := n.kubelets()
	n.sh("until [[ $(systemctl show --value -p NRestarts %s) == 3 ]]; do sleep 0.2; done; systemctl start %[1]s", rig.Unit)
	n.prints("keelson get service -o 'jsonpath={.spec.revision} {.spec.healthy}'", "2 true")
	assert.Equal(t, kubelets, n.kubelets())
	assert.Contains(t, n.AgentLog(n.ctx()), "the apply loop has been stuck")
	assert.Contains(t, n.AgentLog(n.ctx()), "configdir.Dir.write", "the stack trace")

	t.Log("A daemon that gets stuck at each start still runs the last good revision")

	n.sh("systemctl stop --no-block %s; systemctl kill --signal=KILL %[1]s; systemctl start %[1]s", rig.Unit)
	n.prints("keelson get service -o 'jsonpath={.spec.revision} {.spec.healthy}'", "2 true")
	assert.NotEqual(t, kubelets, n.kubelets())
	n.serves(n.Name, func(settings *v1beta1.KubeletConfiguration) bool { return settings.MaxPods == 50 })
}
