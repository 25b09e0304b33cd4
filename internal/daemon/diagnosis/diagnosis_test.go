package diagnosis_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/daemon/diagnosis"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

type fact func(*diagnosis.Facts)

func controller(name string, spec runtime.ControllerStatusSpec) fact {
	return func(f *diagnosis.Facts) {
		f.Controllers = append(f.Controllers, runtime.NewControllerStatus(name, spec))
	}
}

func says(name string, state runtime.ControllerState, message string) fact {
	return controller(name, runtime.ControllerStatusSpec{State: state, Message: message})
}

func warns(name string, warnings ...string) fact {
	return controller(name, runtime.ControllerStatusSpec{State: runtime.ControllerReady, Warnings: warnings})
}

func failedCheck(name, message string) fact {
	return func(f *diagnosis.Facts) {
		f.Checks = append(f.Checks, host.NewHostCheck(name, host.HostCheckSpec{Result: host.CheckFailed, Message: message}))
		warns("host.CheckController", "host check "+name+": "+message)(f)
	}
}

func condition(kind, status, message string) fact {
	return func(f *diagnosis.Facts) {
		f.Node.Conditions = append(f.Node.Conditions, k8s.NodeCondition{Type: kind, Status: status, Message: message})
	}
}

func TestCausesAndTheirEffects(t *testing.T) {
	const (
		kubelet = "runtime.KubeletController"
		noCNI   = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:cni plugin not initialized"
		young   = "[container runtime status check may not have completed yet, PLEG is not healthy: pleg has yet to be successful]"
	)

	var (
		stale        fact = func(f *diagnosis.Facts) { f.Node.Stale = true }
		noContainerd fact = func(f *diagnosis.Facts) { f.SilentRuntime = "unix:///c.sock" }
		justStarted  fact = func(f *diagnosis.Facts) { f.Kubelet.Started = f.Now }
		drift        fact = func(f *diagnosis.Facts) { f.Drift = "the files differ" }
		away              = says("k8s.NodeStatusController", "waiting", "waiting for the API server at x")
		lost              = condition("Ready", "Unknown", "Kubelet stopped posting node status.")
	)

	// Each cause is given as its source, with a + for each effect; each warning as a !.
	for name, c := range map[string]struct {
		want  string
		facts []fact
	}{
		"all is well":                {"", []fact{condition("Ready", "True", ""), condition("DiskPressure", "False", "")}},
		"a wait for an input":        {"", []fact{controller("k8s.X", runtime.ControllerStatusSpec{State: "waiting", Input: "Y"})}},
		"a check that harms nothing": {"!", []fact{failedCheck("swap", "swap is on")}},
		"no containerd": {"containerd+", []fact{
			noContainerd, says("host.ProfileController", "waiting", "waiting for containerd at x"), says(kubelet, "waiting", "waiting for containerd: gone"),
			failedCheck("runtime-socket", "nothing listens"), condition("Ready", "False", "container runtime is down"),
		}},
		"a refusal that names containerd": {"config.ChangeLoop containerd", []fact{noContainerd, says("config.ChangeLoop", "invalid", "containerd: no")}},
		"no CNI, checked":                 {"hostcheck/cni+", []fact{failedCheck("cni", "no config"), failedCheck("cri-network", "not ready"), condition("Ready", "False", noCNI)}},
		"no CNI, not checked yet":         {"node", []fact{condition("Ready", "False", noCNI)}},
		"swap stops the kubelet":          {"hostcheck/swap++", []fact{failedCheck("swap", "swap is on"), says(kubelet, "failed", "running with swap on"), lost}},
		"something else does":             {kubelet + " !", []fact{failedCheck("swap", "swap is on"), says(kubelet, "failed", "mkdir: not a directory")}},
		"no address":                      {"k8s.NodeIPController+", []fact{stale, away, says("k8s.NodeIPController", "waiting", "an address"), failedCheck("node-ip", "gone")}},
		"the API server is away":          {"k8s.NodeStatusController", []fact{stale, away, condition("DiskPressure", "True", "old news")}},
		"and nobody has said so yet":      {"k8s.NodeStatusController", []fact{stale}},
		"and was, before the node joined": {"hostcheck/api-server+", []fact{failedCheck("api-server", "refused"), says(kubelet, "waiting", "x to issue a client certificate")}},
		"a dead token is not its fault":   {kubelet + " !", []fact{failedCheck("api-server", "refused"), says(kubelet, "waiting", "x to issue a client certificate: the cluster refuses")}},
		"one warning in two spellings":    {"!", []fact{warns("a", "f:1:2: a.b: is odd; mend it"), warns("b", "a.b: is odd (mend it)")}},
		"two causes":                      {kubelet + " k8s.NodeStatusController", []fact{stale, away, says(kubelet, "failed", "exit code 1")}},
		"pressure":                        {"node", []fact{condition("MemoryPressure", "True", "kubelet has insufficient memory")}},
		"a kubelet that has just started": {"!", []fact{justStarted, condition("Ready", "False", young)}},
		"one that never finishes":         {"node", []fact{condition("Ready", "False", young)}},
		"a failure during a try":          {kubelet + " config.ChangeLoop", []fact{drift, says("config.ChangeLoop", "waiting", "confirm"), says(kubelet, "failed", "exit")}},
		"a try hides no wait":             {"containerd config.ChangeLoop", []fact{noContainerd, says("config.ChangeLoop", "waiting", "waiting for `keelson confirm`, or")}},
		"nor does a rollout":              {"k8s.NodeStatusController config.ChangeLoop", []fact{stale, away, says("config.ChangeLoop", "waiting", "waiting for a slot in the rollout")}},
		"a failure behind two waits": {"k8s.NodeIPController " + kubelet + " config.ChangeLoop", []fact{
			says("config.ChangeLoop", "waiting", "probation"), says("k8s.NodeIPController", "waiting", "an address"), says(kubelet, "failed", "exit"),
		}},
		"a change waits for a stopped kubelet": {kubelet + "+", []fact{
			says("config.ChangeLoop", "waiting", "waiting for `keelson service start`: a change cannot be tried"),
			says(kubelet, "waiting", "waiting for `keelson service start`: an operator stopped the kubelet"),
		}},
		"what the kubelet does not need comes after it": {kubelet + " node k8s.NodeController k8s.NodePatchController", []fact{
			says("k8s.NodeController", "failed", "write the Node's labels"), says("k8s.NodePatchController", "waiting", "an administrator"),
			says(kubelet, "failed", "exit"), condition("MemoryPressure", "True", "x"),
		}},
		"two keys with one fault": {"!!", []fact{warns("a", "a.b: is odd", "a.c: is odd")}},
		"an edit comes last":      {"example.Mine config.ChangeLoop", []fact{drift, says("example.Mine", "failed", "x")}},
	} {
		facts := diagnosis.Facts{Now: time.Now(), Kubelet: runtime.ServiceSpec{Healthy: true}, Node: &k8s.NodeStatusSpec{}}
		for _, add := range c.facts {
			add(&facts)
		}

		causes, warnings := diagnosis.Make(facts)

		var got []string
		for _, cause := range causes {
			got = append(got, cause.GetSource()+strings.Repeat("+", len(cause.GetEffects())))
		}

		assert.Equal(t, c.want, strings.TrimSpace(strings.Join(got, " ")+" "+strings.Repeat("!", len(warnings))), name)
	}
}
