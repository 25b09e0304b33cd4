package diagnosis_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/internal/daemon/diagnosis"
	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const (
	loop      = "config.ChangeLoop"
	kubelet   = "runtime.KubeletController"
	apiServer = "k8s.NodeStatusController"
	nodeIP    = "k8s.NodeIPController"

	// Messages of the kubelet's Ready condition.
	noCNI    = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:cni plugin not initialized"
	starting = "[container runtime status check may not have completed yet, PLEG is not healthy: pleg has yet to be successful]"
)

// A fact modifies a healthy node. Keelson's own messages are all "-", which shows that the
// diagnosis does not depend on their wording.
type fact func(*diagnosis.Facts)

func controller(name string, spec runtime.ControllerStatusSpec) fact {
	return func(f *diagnosis.Facts) {
		f.Controllers = append(f.Controllers, runtime.NewControllerStatus(name, spec))
	}
}

func waits(name string, code reason.Code) fact {
	return controller(name, runtime.ControllerStatusSpec{State: runtime.ControllerWaiting, Reason: string(code), Message: "-"})
}

// fails takes the text that the message quotes from another program.
func fails(name string, code reason.Code, quoted string) fact {
	return controller(name, runtime.ControllerStatusSpec{State: runtime.ControllerFailed, Reason: string(code), Message: "-" + quoted})
}

func warns(name string, warnings ...string) fact {
	return controller(name, runtime.ControllerStatusSpec{State: runtime.ControllerReady, Warnings: warnings})
}

func failedCheck(name string) fact { return checkWith(name, host.CheckFailed) }

func checkFinds(name string, code reason.Code) fact {
	return func(f *diagnosis.Facts) {
		failedCheck(name)(f)
		f.Checks[len(f.Checks)-1].TypedSpec().Reason = string(code)
	}
}

func runtimeIs(code reason.Code) fact {
	return func(f *diagnosis.Facts) { f.UnreachableRuntime, f.RuntimeFault = "unix:///c.sock", code }
}

// change is the apply loop's status on a node that has an active revision.
func change(state runtime.ControllerState, code reason.Code) fact {
	return controller(loop, runtime.ControllerStatusSpec{State: state, Reason: string(code), Message: "-", Revision: 2})
}

func checkWith(name string, outcome host.CheckResult) fact {
	return func(f *diagnosis.Facts) {
		result := host.HostCheckSpec{Result: outcome, Message: "-", Fix: "-"}
		f.Checks = append(f.Checks, host.NewHostCheck(name, result))
		warns("host.CheckController", doctor.Warning(name, result))(f)
	}
}

func condition(kind, status, message string) fact {
	return func(f *diagnosis.Facts) {
		f.Node.Conditions = append(f.Node.Conditions, k8s.NodeCondition{Type: kind, Status: status, Message: message})
	}
}

func stale(f *diagnosis.Facts)        { f.Node.Stale = true }
func noContainerd(f *diagnosis.Facts) { f.UnreachableRuntime = "unix:///c.sock" }
func justStarted(f *diagnosis.Facts)  { f.Kubelet.Started = f.Now }
func notHealthy(f *diagnosis.Facts)   { f.Kubelet.Healthy = false }
func drift(f *diagnosis.Facts)        { f.Drift = "-" }

func factsOf(all ...fact) diagnosis.Facts {
	facts := diagnosis.Facts{Now: time.Now(), Kubelet: runtime.ServiceSpec{Healthy: true}, Node: &k8s.NodeStatusSpec{}}
	for _, add := range all {
		add(&facts)
	}

	return facts
}

// scenario gives each expected cause as its source, with a + for each effect, and each warning as a !.
type scenario struct {
	want  string
	facts []fact
}

func run(t *testing.T, scenarios map[string]scenario) {
	for name, s := range scenarios {
		causes, warnings := diagnosis.Diagnose(factsOf(s.facts...))

		var got []string
		for _, cause := range causes {
			assert.Regexp(t, "^[A-Z][A-Za-z]+$", cause.GetReason(), name)

			got = append(got, cause.GetSource()+strings.Repeat("+", len(cause.GetEffects())))
		}

		assert.Equal(t, s.want, strings.TrimSpace(strings.Join(got, " ")+" "+strings.Repeat("!", len(warnings))), name)
	}
}

func TestEffectsAreGroupedUnderTheirCause(t *testing.T) {
	unreachable, notReporting := waits(apiServer, reason.APIServerUnreachable), condition("Ready", "Unknown", "-")

	run(t, map[string]scenario{
		"healthy":              {"", []fact{condition("Ready", "True", ""), condition("DiskPressure", "False", "")}},
		"waiting for an input": {"", []fact{controller("k8s.X", runtime.ControllerStatusSpec{State: "waiting", Input: "Y"})}},
		"no containerd": {"containerd+", []fact{
			noContainerd, waits("host.ProfileController", reason.RuntimeUnavailable), waits(kubelet, reason.RuntimeUnavailable),
			waits(loop, reason.RuntimeUnavailable), failedCheck("runtime-socket"), condition("Ready", "False", "container runtime is down"),
		}},
		"a check that timed out":           {"node !", []fact{checkWith("cni", host.CheckUnknown), condition("Ready", "False", noCNI)}},
		"no containerd, unhealthy kubelet": {"containerd+", []fact{noContainerd, fails(kubelet, reason.KubeletUnhealthy, "")}},
		"a config error names containerd":  {loop + " containerd", []fact{noContainerd, controller(loop, runtime.ControllerStatusSpec{State: "invalid", Message: "containerd"})}},
		"CRI disabled":                     {"hostcheck/cri+", []fact{failedCheck("cri"), waits(kubelet, reason.RuntimeUnavailable)}},
		"no CNI, checked":                  {"hostcheck/cni+", []fact{failedCheck("cni"), failedCheck("cri-network"), condition("Ready", "False", noCNI)}},
		"no CNI, not checked yet":          {"node", []fact{condition("Ready", "False", noCNI)}},
		"no CNI, network unavailable":      {"hostcheck/cni+", []fact{failedCheck("cni"), condition("NetworkUnavailable", "True", "-")}},
		"swap stops the kubelet":           {"hostcheck/swap++", []fact{failedCheck("swap"), fails(kubelet, "", "running with swap on"), notReporting}},
		"swap is on, but is not the cause": {kubelet + " !", []fact{failedCheck("swap"), fails(kubelet, "", "mkdir: not a directory")}},
		"full disk":                        {"hostcheck/disk++", []fact{checkFinds("disk", reason.DiskFull), fails(loop, "", "no space left on device"), condition("DiskPressure", "True", "-")}},
		"wrong clock":                      {"hostcheck/clock++", []fact{checkFinds("clock", reason.ClockWrong), waits(kubelet, reason.CertificateExpired), fails(apiServer, "", "x509: certificate has expired or is not yet valid")}},
		"port in use":                      {kubelet, []fact{failedCheck("ports"), waits(kubelet, reason.PortInUse)}},
		"port in use, unrelated wait":      {kubelet + " !", []fact{failedCheck("ports"), waits(kubelet, reason.KubeletStopped)}},
		"no address":                       {nodeIP + "+", []fact{stale, unreachable, waits(nodeIP, ""), failedCheck("node-ip")}},
		"API server down":                  {apiServer, []fact{stale, unreachable, condition("DiskPressure", "True", "-")}},
		"API server down, checked":         {"hostcheck/api-server+", []fact{stale, unreachable, failedCheck("api-server")}},
		"API server down, not reported":    {apiServer, []fact{stale}},
		"API server down before the join":  {"hostcheck/api-server+", []fact{failedCheck("api-server"), waits(kubelet, reason.CertificatePending)}},
		"token refused":                    {kubelet + " !", []fact{failedCheck("api-server"), waits(kubelet, reason.CertificateRefused)}},
		"Node not registered":              {kubelet + "+", []fact{fails(kubelet, "", ""), waits(apiServer, reason.NodeNotRegistered)}},
		"two unrelated causes":             {kubelet + " " + apiServer, []fact{stale, unreachable, fails(kubelet, "", "")}},
		"memory pressure":                  {"node", []fact{condition("MemoryPressure", "True", "-")}},
		"kubelet just started":             {"!", []fact{justStarted, condition("Ready", "False", starting)}},
		"kubelet stuck starting":           {"node", []fact{condition("Ready", "False", starting)}},
		"change waits for stopped kubelet": {kubelet + "+", []fact{waits(loop, reason.KubeletStopped), waits(kubelet, reason.KubeletStopped)}},
	})
}

func fullStateDisk(f *diagnosis.Facts) {
	f.StateDisk = host.HostCheckSpec{Result: host.CheckFailed, Reason: string(reason.DiskFull)}
}

func TestSimilarFaultsAreToldApart(t *testing.T) {
	unreachable, expired := waits(apiServer, reason.APIServerUnreachable), waits(kubelet, reason.CertificateExpired)
	wrongClock, pressure := checkFinds("clock", reason.ClockWrong), condition("DiskPressure", "True", "-")
	probation, readOnly := change(runtime.ControllerWaiting, reason.OnProbation), checkFinds("disk", reason.DiskReadOnly)

	run(t, map[string]scenario{
		"hung containerd":                  {"containerd+", []fact{runtimeIs(reason.RuntimeUnresponsive), checkWith("cri", host.CheckUnknown), condition("Ready", "False", "PLEG is not healthy")}},
		"no inodes":                        {"hostcheck/disk+", []fact{checkFinds("disk", reason.InodesExhausted), pressure}},
		"the agent's disk is full":         {"hostcheck/disk " + loop, []fact{fullStateDisk, change(runtime.ControllerFailed, "")}},
		"it is the kubelet's too":          {"hostcheck/disk+", []fact{fullStateDisk, checkFinds("disk", reason.DiskFull), pressure}},
		"read-only disk":                   {"hostcheck/disk", []fact{readOnly}},
		"read-only disk stops the kubelet": {"hostcheck/disk+", []fact{readOnly, fails(kubelet, "", "read-only file system")}},
		"read-only disk, another is full":  {"hostcheck/disk node", []fact{readOnly, pressure}},
		"clock far behind":                 {"hostcheck/clock+", []fact{stale, wrongClock, checkFinds("api-server", reason.APIServerCertificateExpired), unreachable}},
		"expired by both clocks":           {kubelet + " !", []fact{failedCheck("clock"), expired}},
		"wrong clock, wrong CA":            {"hostcheck/api-server+ !", []fact{stale, wrongClock, checkFinds("api-server", reason.APIServerUntrusted), unreachable}},
		"a change restarts the kubelet":    {loop + "+", []fact{probation, waits(kubelet, reason.KubeletStarting)}},
		"an outage during a probation":     {apiServer + " " + loop, []fact{stale, probation, unreachable}},
		"a hang during a probation":        {"containerd " + loop, []fact{probation, runtimeIs(reason.RuntimeUnresponsive)}},
		"an outage after a rollback":       {apiServer + " " + loop, []fact{stale, change(runtime.ControllerInvalid, ""), unreachable}},
	})
}

func TestAStuckApplyLoopReplacesItsOwnStatusAndTheDrift(t *testing.T) {
	facts := factsOf(change(runtime.ControllerWaiting, reason.OnProbation))
	facts.ApplyLoopStuck, facts.Drift = true, "a file has changed"

	causes, _ := diagnosis.Diagnose(facts)
	if assert.Len(t, causes, 1) {
		assert.EqualValues(t, reason.ApplyLoopStuck, causes[0].GetReason())
		assert.Contains(t, causes[0].GetFix(), "systemctl restart keelson")
	}
}

func TestCausesHaveAFix(t *testing.T) {
	for _, f := range []fact{
		noContainerd, runtimeIs(reason.RuntimeUnresponsive), runtimeIs(reason.CRINotServed), fails(kubelet, "", ""), fails(kubelet, reason.KubeletOOMKilled, ""),
		fails(kubelet, reason.KubeletUnhealthy, ""), waits(kubelet, reason.CertificateExpired), waits(nodeIP, ""), stale, change(runtime.ControllerInvalid, ""),
	} {
		causes, _ := diagnosis.Diagnose(factsOf(f))
		assert.NotEmpty(t, causes[0].GetFix(), causes[0].GetReason())
	}

	causes, _ := diagnosis.Diagnose(factsOf(failedCheck("ports"), waits(kubelet, reason.PortInUse)))
	assert.Equal(t, "-; -", causes[0].GetFix(), "the check's message and fix")
}

func TestCausesAreOrdered(t *testing.T) {
	crash := fails(kubelet, "", "")

	run(t, map[string]scenario{
		"failure before a pending change": {kubelet + " " + loop, []fact{drift, waits(loop, ""), crash}},
		"failure behind two waits":        {nodeIP + " " + kubelet + " " + loop, []fact{waits(loop, ""), waits(nodeIP, ""), crash}},
		"probation before another wait":   {loop + " containerd", []fact{noContainerd, waits(loop, "")}},
		"confirmation last":               {"containerd " + loop, []fact{noContainerd, waits(loop, reason.AwaitingConfirm)}},
		"rollout last":                    {"containerd " + loop, []fact{noContainerd, waits(loop, reason.AwaitingRollout)}},
		"pause last":                      {"containerd " + loop, []fact{noContainerd, waits(loop, reason.Paused)}},
		"drain last":                      {"containerd " + loop, []fact{noContainerd, waits(loop, reason.Draining)}},
		"edited files last":               {"example.Mine " + loop, []fact{drift, fails("example.Mine", "", "")}},
		"controllers that the kubelet does not need last": {kubelet + " node k8s.NodeController k8s.NodePatchController", []fact{
			fails("k8s.NodeController", "", ""), waits("k8s.NodePatchController", ""), crash, condition("MemoryPressure", "True", "-"),
		}},
	})
}

func TestWarningsAreListedOnce(t *testing.T) {
	run(t, map[string]scenario{
		"failed check without an effect": {"!", []fact{failedCheck("swap")}},
		"with and without a position":    {"!", []fact{warns("a", "f:1:2: a.b: x; y"), warns("b", "a.b: x; y")}},
		"one message for two fields":     {"!!", []fact{warns("a", "a.b: x", "a.c: x")}},
	})
}

func TestCausesHaveReasons(t *testing.T) {
	for want, f := range map[reason.Code]fact{
		reason.PortInUse:            waits(kubelet, reason.PortInUse),
		reason.RuntimeUnavailable:   noContainerd,
		reason.KubeletStarting:      notHealthy,
		reason.APIServerUnreachable: stale,
		reason.NetworkNotReady:      condition("Ready", "False", noCNI),
		reason.NodeNotReporting:     condition("Ready", "Unknown", "-"),
		reason.NodeNotReady:         condition("Ready", "False", "-"),
		reason.KubeletFailed:        fails(kubelet, "", ""),
		reason.KubeletWaiting:       waits(kubelet, ""),
		reason.NoNodeAddress:        waits(nodeIP, ""),
		reason.ConfigInvalid:        controller(loop, runtime.ControllerStatusSpec{State: runtime.ControllerInvalid}),
		reason.ConfigDrift:          drift,
		reason.ChangePending:        waits(loop, ""),
		reason.ChangeFailed:         fails(loop, "", ""),
		reason.ControllerWaiting:    waits("example.Mine", ""),
		reason.ControllerFailed:     fails("example.Mine", "not a code", ""),
		reason.RuntimeUnresponsive:  runtimeIs(reason.RuntimeUnresponsive),
		reason.CRINotServed:         runtimeIs(reason.CRINotServed),
		reason.DiskReadOnly:         checkFinds("disk", reason.DiskReadOnly),
		"PIDPressure":               condition("PIDPressure", "True", "-"),
	} {
		if causes, _ := diagnosis.Diagnose(factsOf(f)); assert.Len(t, causes, 1, want) {
			assert.EqualValues(t, want, causes[0].GetReason())
		}
	}
}
