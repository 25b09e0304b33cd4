//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
	"github.com/keelson-project/keelson/internal/test/testpki"
)

func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func underKubelet(settings string) string { return "machine: {kubelet: {" + settings + "}}" }

func underHost(settings string) string {
	return "{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, " + settings + "}"
}

// patching is the command that sets something under machine.kubelet.
func patching(name, settings string) string {
	return "keelson patch --name " + name + " -p " + quoted(underKubelet(settings))
}

// diesAtStart passes every check. The kubelet answers healthz, and then finds that it cannot make the directory.
const diesAtStart = "extraConfig: {podLogsDir: /proc/logs}"

// wrapper installs a script that acts as the real kubelet for --version and validation, and first runs
// the given commands when it is started as the node's kubelet.
func (n *node) wrapper(name, instead string) string {
	script := fmt.Sprintf("#!/bin/sh\ncase \"$*\" in *--config=/etc/kubernetes/kubelet.yaml*) %s;; esac\nexec /usr/local/bin/kubelet \"$@\"\n", instead)
	n.must(n.WriteFile("/usr/local/bin/"+name, []byte(script), 0o755))

	return underHost("kubeletBinary: /usr/local/bin/" + name)
}

func (n *node) checksums(dirs string) string {
	return n.sh("find %s -type f ! -path '*/logs/*' ! -name events.jsonl | sort | xargs sha256sum", dirs)
}

// busyPods runs a pod that requests half a CPU and one that selects on rack=a, and returns a
// function that gives their containers.
func (n *node) busyPods() func() string {
	big, picky := rig.NewPod(n.Name+"-big", n.Name), rig.NewPod(n.Name+"-picky", n.Name)
	big.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m")}
	picky.Spec.NodeSelector = map[string]string{"example.com/rack": "a"}

	for _, pod := range []*corev1.Pod{big, picky} {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
		_, err := n.rig.RunPod(n.ctx(), pod)
		n.must(err)
		n.prints("keelson get pods default/"+pod.Name, "Running")
	}

	return func() string { return n.containers(big.Name) + " " + n.containers(picky.Name) }
}

func (n *node) joinInRack() int {
	n.write("patches/00-rack.yaml", "machine: {nodeLabels: {example.com/rack: a}}")

	return n.join()
}

func TestBadChangesAreRefusedOrRolledBack(t *testing.T) {
	t.Parallel()

	old := kubeletBinary(t, "1.25.3")
	n := newNode(t, sandbox.HostOptions{Name: "bad", Dirs: []string{filepath.Dir(old)}})
	pid, containers := n.joinInRack(), n.busyPods()
	before, big, picky := containers(), "default/"+n.Name+"-big", "default/"+n.Name+"-picky"

	cpus, err := strconv.Atoi(n.sh("keelson get node -o jsonpath={.spec.capacity.cpu}"))
	require.NoError(t, err)

	ref := pushImage(n, "bad", currentVersion())
	files := func() string { return n.checksums("/etc/keelson /etc/kubernetes /var/lib/keelson") }
	filesBefore := files()

	for patch, says := range map[string]string{
		"machine: {kubelet: [":                                                                                  "not valid YAML",
		underKubelet("extraConfg: {maxPods: 50}"):                                                               `did you mean "extraConfig"`,
		underKubelet("extraConfig: {maxPod: 50}"):                                                               `did you mean "maxPods"`,
		underKubelet("extraConfig: {maxPods: many}"):                                                            "maxPods",
		underKubelet("extraConfig: {featureGates: {NoSuchGate: true}}"):                                         "NoSuchGate",
		underKubelet("extraConfig: {featureGates: {NodeSwap: false}}"):                                          "NodeSwap",
		underKubelet("extraArgs: {no-such-flag: 1}"):                                                            "no-such-flag",
		underKubelet("extraArgs: {container-runtime: remote}"):                                                  "container-runtime",
		underKubelet("image: " + strings.Replace(ref, "v"+currentVersion(), "v"+currentMinor()+".99", 1)):       "v" + currentMinor() + ".99",
		underHost("kubeletBinary: /usr/local/bin/absent"):                                                       "/usr/local/bin/absent",
		underHost("kubeletBinary: /usr/bin/false"):                                                              "does not work as a kubelet",
		underHost("kubeletBinary: " + old):                                                                      "more than 3 releases behind the API server",
		underHost("runtimeEndpoint: unix:///run/absent.sock"):                                                   "containerd at unix:///run/absent.sock",
		underHost("resolvConf: /etc/absent.conf"):                                                               "/etc/absent.conf",
		underKubelet("extraArgs: {node-ip: 203.0.113.9}"):                                                       "not assigned to any interface",
		underKubelet("extraConfig: {kubeReserved: {memory: 900Ti}}"):                                            "more memory is reserved",
		underKubelet("extraConfig: {maxPods: 1}"):                                                               picky + "; use --drain",
		underKubelet("extraConfig: {evictionHard: {nodefs.inodesFree: 99.9999%}}"):                              "would evict pods from among " + big,
		underKubelet("extraConfig: {evictionHard: {memory.available: 99.999%}, systemReserved: {memory: '0'}}"): "memory.available is at",
		underKubelet("extraConfig: {cgroupDriver: systemd}"):                                                    "cgroupDriver",
		underKubelet("extraArgs: {root-dir: /var/lib/other}"):                                                   "restarts every pod: " + big,
		underKubelet("skipNodeRegistration: true"):                                                              "kills its pods: " + big,
		"machine: {nodeLabels: {example.com/rack: {$patch: delete}}}":                                           "no longer match: " + picky + ";",
		"machine: {network: {hostname: other}}":                                                                 "kills every pod: " + big,
		"cluster: {controlPlane: {endpoint: 'https://127.0.0.1:1'}}":                                            "127.0.0.1:1 cannot be reached",
		fmt.Sprintf("cluster: {ca: {crt: %q}}", testpki.NewCA("wrong").PEM):                                     "is not from the cluster's CA",
		"{machine: {network: {hostname: other}}, cluster: {token: abcdef.0000000000000000}}":                    "the cluster refuses this token",

		underKubelet(fmt.Sprintf("extraConfig: {kubeReserved: {cpu: %dm}}", cpus*1000-300)):                                                         "would fail these pods: " + big + ";",
		underKubelet("extraConfig: {enforceNodeAllocatable: [pods, kube-reserved], kubeReserved: {cpu: 10m}, kubeReservedCgroup: /no-such-cgroup}"): "no-such-cgroup",
	} {
		if says == "cgroupDriver" && n.hasContainerd2() {
			continue // the kubelet takes containerd's driver instead, so this does no harm
		}

		out := n.fails("keelson patch --name bad -p " + quoted(patch))
		assert.Contains(t, out, "Refused, and nothing has changed", patch)
		assert.Contains(t, out, says, patch)
	}

	assert.Equal(t, pid, n.healthy())
	assert.Equal(t, filesBefore, files())

	files = func() string { return n.checksums("/etc/keelson /etc/kubernetes") }
	filesBefore = files()

	for patch, says := range map[string]string{
		underKubelet(diesAtStart):                                                 "mkdir /proc/logs",
		underKubelet("extraArgs: {lock-file: /absent/lock}"):                      "/absent/lock",
		underKubelet("image: " + ref + ", extraArgs: {lock-file: /absent/other}"): "/absent/other",
		n.wrapper("exits", "exit 3"):                                              "exit code 3",
	} {
		out := n.fails("keelson patch --name bad -p " + quoted(patch))
		assert.Contains(t, out, "Failed, and revision 1 is active again", patch)

		for _, told := range []string{out, n.sh("keelson status"), n.sh("keelson history | tail -1")} {
			assert.Contains(t, told, says, patch)
		}

		assert.Equal(t, filesBefore, files())
		assert.Equal(t, []string{strconv.Itoa(n.healthy())}, n.kubelets())
	}

	n.ready(n.Name)
	assert.Equal(t, before, containers())
	n.prints("kubectl --kubeconfig "+n.rig.Cluster.Kubeconfig+" get events --field-selector reason=ConfigRolledBack,involvedObject.name="+n.Name, "mkdir /proc/logs")
}

// Each case runs until the probation deadline.
func TestAKubeletThatDoesNotDoItsJobIsRolledBack(t *testing.T) {
	t.Parallel()

	for name, kubelet := range map[string]struct{ does, says string }{
		"hangs": {"exec sleep 999", "still waiting for the kubelet to become healthy"},
		"mute":  {"export HTTPS_PROXY=http://127.0.0.1:1", "still waiting for the kubelet to report to the API server"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()

			n := newNode(t, sandbox.HostOptions{Name: name})
			n.join()
			n.runPod()
			containers := n.containers(n.Name)

			assert.Contains(t, n.fails("keelson patch --name bad -p "+quoted(n.wrapper(name, kubelet.does))), kubelet.says)
			n.healthy()
			n.ready(n.Name)
			assert.Equal(t, containers, n.containers(n.Name))
		})
	}
}

func TestOrdinaryChangesAreApplied(t *testing.T) {
	t.Parallel()

	for _, version := range []string{"1.25.3", currentVersion()} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()

			n := newNode(t, sandbox.HostOptions{Name: "good-" + version[2:4], NoKubelet: true, Dirs: []string{filepath.Dir(kubeletBinary(t, version))}})
			useBinary(n, version)
			n.joinInRack()

			containers := n.busyPods()
			before := containers()

			for i, patch := range []string{
				underKubelet("extraConfig: {maxPods: 50}"),
				underKubelet("extraConfig: {kubeReserved: {cpu: 100m, memory: 200Mi}, systemReserved: {memory: 500Mi}}"),
				underKubelet("extraConfig: {evictionHard: {memory.available: 200Mi}, evictionSoft: {memory.available: 300Mi}, evictionSoftGracePeriod: {memory.available: 1m}}"),
				underKubelet("extraConfig: {imageMinimumGCAge: 10m, containerLogMaxSize: 50Mi}"),
				underKubelet("extraConfig: {cpuManagerPolicy: static}"),
				underKubelet("extraConfig: {allowedUnsafeSysctls: [net.core.somaxconn], podPidsLimit: 4096}"),
				underKubelet("extraConfig: {healthzPort: 10249, featureGates: {KubeletTracing: true}}"),
				underKubelet("clusterDNS: [169.254.20.10], extraArgs: {v: 2}"),
				fmt.Sprintf("cluster: {acceptedCAs: [{crt: %q}]}", testpki.NewCA("next").PEM),
				"machine: {nodeLabels: {example.com/tier: gold}}",
				"machine: {nodeLabels: {example.com/tier: {$patch: delete}}}",
				"machine: {nodeAnnotations: {example.com/owner: storage}}",
				"machine: {nodeTaints: {example.com/pool: 'batch:NoSchedule'}}",
				"machine: {pods: [" + staticPod("static") + "]}",
				"cluster: {token: ''}",
			} {
				assert.Contains(t, n.sh("keelson patch --name %02d -p %s", i+1, quoted(patch)), fmt.Sprintf("Revision %d is active", i+2))
			}

			n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool {
				return c.MaxPods == 50 && c.ClusterDNS[0] == "169.254.20.10"
			})
			n.healthy()
			assert.Equal(t, "9", n.sh("keelson get service -o jsonpath={.spec.restarts}"))
			assert.Equal(t, before, containers())
		})
	}
}

func TestTheWaysToChangeANode(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "ways"})
	pid := n.joinInRack()
	hasRoomFor := func(pods int32) {
		t.Helper()
		n.serves(n.Name, func(c *v1beta1.KubeletConfiguration) bool { return c.MaxPods == pods })
	}

	t.Log("A dry run shows the plan, and changes nothing")
	n.sh("cp -r /etc/keelson /tmp/node; echo %s > /tmp/node/patches/pods.yaml", quoted(underKubelet("extraConfig: {maxPods: 42}")))
	assert.Contains(t, n.sh("keelson apply -f /tmp/node --dry-run"), "+ maxPods: 42\n\nThis change restarts the kubelet.")
	assert.Equal(t, pid, n.healthy())

	t.Log("A directory is one revision, even if the client disconnects, and applying it again does nothing")
	n.sh("keelson apply -f /tmp/node 2>&1 | grep -m1 -q ^try; true")
	assert.Contains(t, n.sh("keelson apply -f /tmp/node -o json"), `"outcome": "OUTCOME_UNCHANGED"`)
	hasRoomFor(42)
	n.sh("diff -r /tmp/node /etc/keelson")
	assert.Contains(t, n.fails(patching("pods", "extraConfig: {maxPods: 43}")+" --if-revision 1"), "made against revision 1")

	t.Log("A try is rolled back, even across a restart of the agent, unless it is confirmed")
	assert.Contains(t, n.sh("%s --try 5s", patching("pods", "extraConfig: {maxPods: 43}")), "keelson confirm")
	n.killAgent()
	n.start()
	n.prints("keelson history", "not confirmed in time")
	hasRoomFor(42)
	n.sh("%s --try 1h; systemctl restart %s", patching("pods", "extraConfig: {maxPods: 44}"), rig.Unit)
	n.firstLine("waiting for `keelson confirm`")
	assert.Contains(t, n.fails("keelson pause"), "revision 4 is waiting for confirmation")
	n.sh("keelson confirm; grep 44 /etc/keelson/patches/pods.yaml")

	t.Log("The history shows who changed what, and a rollback restores an earlier revision")
	assert.Regexp(t, `4 +active +\S+ \S+ +root +patch +`+currentVersion()+` +pods.yaml`, n.sh("keelson history"))
	assert.Regexp(t, `(?s)\n-.*maxPods: 42.*\n\+.*maxPods: 44.*~ maxPods: 42 -> 44`, n.sh("keelson history 4"))
	n.sh("keelson rollback")
	hasRoomFor(42)

	t.Log("A staged change is applied at the next boot, not at a restart of the agent")
	n.sh("%s --stage; systemctl restart %s", patching("pods", "extraConfig: {maxPods: 45}"), rig.Unit)
	n.firstLine("a staged change of pods.yaml waits")
	hasRoomFor(42)
	n.must(n.Reboot(n.ctx()))
	n.start()
	hasRoomFor(45)
	n.healthy()

	t.Log("A change that would disrupt pods proceeds after a drain, and the node is uncordoned")
	n.busyPods()
	assert.Contains(t, n.sh("%s --drain 2>&1", patching("pods", "extraConfig: {maxPods: 1}")), "proceeding after a drain")
	hasRoomFor(1)
	n.prints("keelson get node -o jsonpath={.spec.unschedulable}", "false")

	left, err := n.rig.Cluster.Core().Pods("default").List(n.ctx(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name})
	require.NoError(t, err)
	assert.Empty(t, left.Items)
}

func TestARollbackRestoresTheKubeletAndTheIdentity(t *testing.T) {
	t.Parallel()

	n := nodeWithKubelets(t, sandbox.HostOptions{Name: "restore"})
	useBinary(n, previousVersion())
	n.join()

	identity := n.sh("cat " + clientCertificate)
	runs := func() string {
		return n.sh(`pid=%d; /proc/$pid/exe --version; tr '\0' '\n' < /proc/$pid/cmdline | grep -E 'node-ip|hostname'`, n.healthy())
	}
	before := runs()

	t.Log("The hostname changes; then one change sets a new version, name and address, and fails")
	useBinary(n, currentVersion())
	n.sh("hostname moved-on; ip address add 198.51.100.210/24 dev eth0")
	n.write("patches/all.yaml", "machine: {network: {hostname: new-"+n.Name+"}, kubelet: {nodeIP: {validSubnets: [198.51.100.210]}, "+diesAtStart+"}}")
	assert.Contains(t, n.fails("keelson apply"), "Failed, and revision 1 is active again")

	t.Log("Its files stay, and are not tried again")
	n.sh("systemctl restart %s", rig.Unit)
	n.firstLine("these files have failed before: revision 2 was rolled back")
	n.sh("rm /etc/keelson/patches/all.yaml")
	n.hangup()
	assert.Equal(t, before, runs())
	assert.Equal(t, identity, n.sh("cat "+clientCertificate))
	assert.Equal(t, "0", n.sh("keelson get service -o jsonpath={.spec.restarts}"))

	t.Log("The upgrade alone works, and can be undone although the package is gone")
	n.sh("keelson apply --upgrade-kubelet")
	assert.Equal(t, strings.Replace(before, previousVersion(), currentVersion(), 1), runs())
	n.sh("keelson rollback")
	assert.Equal(t, before, runs())
}

func TestThePodCheckCountsPodsThatAreNotRunning(t *testing.T) {
	t.Parallel()

	n := newNode(t, sandbox.HostOptions{Name: "unseen"})
	n.join()

	leaving := rig.NewPod(n.Name+"-old", n.Name)
	leaving.Spec.TerminationGracePeriodSeconds = new(int64(600))
	leaving.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 500}}}
	_, err := n.rig.RunPod(n.ctx(), leaving)
	n.must(err)
	n.runPod()

	t.Log("A pod that is being deleted still takes its slot")
	n.must(n.rig.Cluster.Core().Pods("default").Delete(n.ctx(), leaving.Name, metav1.DeleteOptions{}))
	n.prints("keelson get pods default/"+leaving.Name+" -o jsonpath={.spec.terminating}", "true")
	n.patch("pods", "extraConfig: {maxPods: 1}")
	assert.Contains(t, n.fails("keelson apply"), ": default/"+n.Name+";")

	t.Log("After a boot with the API server unreachable, pods that have not started yet still count")
	n.must(n.WriteFile("/etc/systemd/system/keelson.service.d/away.conf", []byte("[Service]\nEnvironment=HTTPS_PROXY=http://127.0.0.1:1\n"), 0o644))
	n.must(n.Reboot(n.ctx()))
	n.start()
	n.prints("keelson get controllers config.ChangeLoop", "room for 1 of 2 pods")
	assert.Equal(t, "1", n.sh("keelson get service -o jsonpath={.spec.revision}"))
}
