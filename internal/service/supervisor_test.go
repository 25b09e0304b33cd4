package service_test

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/base/reason"
	kubeletcontroller "github.com/keelson-project/keelson/internal/controllers/kubelet"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/service/runner"
	"github.com/keelson-project/keelson/internal/test/testpki"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

const running = runtime.ServiceRunning

// started runs a test on a host whose first kubelet is up.
func started(t *testing.T, test func(*testing.T, *fakeHost, *agent)) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		a := h.startAgent()
		a.expect(runtime.ServiceWaiting, 0, "kubeletspecs/kubelet")
		a.run(spec(1))
		a.expect(running, 1, "")
		test(t, h, a)
	})
}

func TestRestartsOnlyWhenTheDigestChanges(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		same := spec(1, "--node-labels=a=b")
		same.TypedSpec().Image = "not run"
		engine.Stamp(same, 7)
		a.Set(same, k8s.NewStaticPod("default_a", k8s.StaticPodSpec{Pod: "{}"}), k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{BootstrapToken: "new"}))
		a.Advance(time.Hour)
		a.expect(running, 1, "")
		assert.Equal(t, "{}", h.read("/etc/kubernetes/manifests/keelson_default_a.json"))

		a.Set(spec(2))
		a.expect(running, 2, "")
		assert.Contains(t, h.read(kubelet.ConfigPath), "maxPods: 2")
		assert.Equal(t, []syscall.Signal{syscall.SIGTERM}, h.started()[0].signals)
		assert.Equal(t, 1, a.service().Restarts)
	})
}

func TestUnusableInputsLeaveTheKubeletRunning(t *testing.T) {
	started(t, func(_ *testing.T, h *fakeHost, a *agent) {
		provisional, unreadable, ahead, secrets := spec(2), spec(2), spec(2), k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{})
		provisional.TypedSpec().Awaits, unreadable.TypedSpec().Config = []string{"containerd"}, "{"

		a.Set(provisional)
		a.expect(running, 1, "waiting for containerd")
		a.Set(unreadable)
		kit.AssertStatus(a.Runtime, kubeletcontroller.ControllerName, runtime.ControllerInvalid, "config")

		engine.Stamp(secrets, 1)
		engine.Stamp(ahead, 2)
		a.Set(secrets, ahead)
		a.expect(running, 1, "to agree")
		a.Remove(ahead)
		a.expect(running, 1, "kubeletspecs/kubelet")

		// The last launch is still kept running.
		h.end(runner.Exit{Code: 1}, "")
		a.Advance(time.Second)
		a.expect(running, 2, "kubeletspecs/kubelet")
	})
}

func TestAFailureIsNotReportedUnderARevisionThatWasNotTried(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		old, next, secrets := spec(1), spec(2), k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{})
		engine.Stamp(old, 1)
		engine.Stamp(secrets, 1)
		engine.Stamp(next, 2)
		a.Set(old, secrets)

		h.do(func() { h.running().frozen = true })
		a.Advance(10 * time.Second)
		assert.Equal(t, runtime.ControllerFailed, a.status().State)

		a.Set(next)
		assert.EqualValues(t, 2, a.status().Revision)
		assert.Equal(t, runtime.ControllerWaiting, a.status().State, a.status().Message)
		a.expect(running, 1, "unhealthy: no answer")
	})
}

func TestBackoffDoublesToItsCapAndResets(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		crash := func() time.Duration {
			ended := time.Now()

			h.end(runner.Exit{Code: 1}, `{"ts":1,"msg":"command failed","err":"too much"}`+"\n"+`{"ts":2,"msg":"noise"}`+"\n")
			a.expect(runtime.ServiceBackoff, 0, "exit code 1: command failed: too much")

			for a.service().PID == 0 {
				a.Advance(100 * time.Millisecond)
			}

			return a.service().Started.Sub(ended)
		}

		for _, milliseconds := range []time.Duration{100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000, 30000} {
			assert.Equal(t, milliseconds*time.Millisecond, crash())
		}

		a.expect(running, 12, "failed 11 times in a row")
		assert.Equal(t, 1, a.service().LastExit.Code)

		a.Advance(time.Minute)
		a.expect(running, 12, "")
		assert.Equal(t, 100*time.Millisecond, crash(), "after a stable run")
		assert.Equal(t, 200*time.Millisecond, crash())

		h.end(runner.Exit{Code: 1}, "")
		a.Set(spec(2))
		a.expect(running, 15, "")
	})
}

func TestAnExitBySignalDoesNotQuoteAnUnrelatedLogLine(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		h.end(runner.Exit{Code: -1, Signal: syscall.SIGKILL}, `{"ts":1,"msg":"a pod failed"}`+"\n")
		assert.Equal(t, "signal 9 (killed)", a.service().LastExit.Reason)
	})
}

func TestAnOOMKillIsToldFromOtherExits(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		ends := func(exit runner.Exit, afterOOMKill time.Duration) string {
			a.Advance(time.Minute)
			h.do(func() { h.oomKills++ })
			a.Advance(afterOOMKill)
			h.end(exit, "")

			return a.service().LastExit.Reason
		}

		killed := runner.Exit{Code: -1, Signal: syscall.SIGKILL}
		assert.Equal(t, "OOM-killed in the cgroup /kubelet", ends(killed, 0))
		a.expectCode(reason.KubeletOOMKilled)
		assert.Contains(t, ends(runner.Exit{Code: -1}, 0), "OOM-killed", "a reattached kubelet")
		assert.Equal(t, "exit code 1", ends(runner.Exit{Code: 1}, 0))
		assert.Equal(t, "signal 9 (killed)", ends(killed, 6*time.Second), "it was healthy after that OOM kill")
	})
}

func TestACrashLoopKeepsItsCauseWhileTheKubeletIsSlowToStart(t *testing.T) {
	started(t, func(_ *testing.T, h *fakeHost, a *agent) {
		h.do(func() { h.healthDelay = time.Minute })

		for range 2 {
			h.end(runner.Exit{Code: 1}, "")
			a.Advance(15 * time.Second)
		}

		a.expect(running, 3, "failed 2 times in a row")
		h.do(func() { h.healthDelay = 0 })
		a.Advance(time.Minute)
		a.expect(running, 3, "")
	})
}

func TestAFrozenKubeletIsTerminatedThenKilled(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		h.do(func() { h.running().frozen = true })
		a.Advance(19 * time.Second)
		a.expect(running, 1, "unhealthy: no answer")
		a.expectCode(reason.KubeletUnhealthy)
		assert.False(t, a.service().Healthy)

		a.Advance(10 * time.Second)
		a.expect(runtime.ServiceStopping, 1, "unhealthy for 20s")
		a.expectCode(reason.KubeletUnhealthy)

		for range 60 {
			if a.service().State == runtime.ServiceStopping {
				a.Advance(50 * time.Millisecond)
			}
		}

		a.expect(runtime.ServiceBackoff, 0, "the kubelet failed: it was unhealthy for 20s")
		a.expectCode(reason.KubeletUnhealthy)

		a.Advance(time.Second)
		a.expect(running, 2, "")
		assert.Equal(t, []syscall.Signal{syscall.SIGTERM, syscall.SIGCONT, syscall.SIGKILL}, h.started()[0].signals)
	})
}

func TestNothingIsWrittenUntilPrerequisitesAreMet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		h.do(func() { h.portTaken, h.noRuntime = ":10250", true })
		a := h.startAgent()

		a.run(spec(1))
		a.expect(runtime.ServiceWaiting, 0, "waiting for port 10250 to be free")
		a.expectCode(reason.PortInUse)
		h.do(func() { h.portTaken = "" })
		a.Advance(time.Second)
		a.expect(runtime.ServiceWaiting, 0, "waiting for containerd")
		a.expectCode(reason.RuntimeUnavailable)
		assert.NoDirExists(t, h.root+"/etc")

		h.do(func() { h.noRuntime = false })
		a.Advance(time.Second)
		a.expect(running, 1, "")

		// The old kubelet runs until the new one could start.
		h.do(func() { h.noRuntime = true })
		a.Set(spec(2))
		a.Advance(time.Minute)
		a.expect(running, 1, "waiting for containerd")
		h.do(func() { h.noRuntime = false })
		a.Advance(time.Second)
		a.expect(running, 2, "")
	})
}

func TestALaunchThatCannotStartFallsBackToThePreviousOne(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		h.do(func() { h.unstartable = "1.34.2" })
		a.Set(spec(2))
		a.Advance(59 * time.Second)
		a.expect(running, 2, "exec format error")
		assert.Contains(t, h.read(kubelet.ConfigPath), "maxPods: 1")
	})
}

func TestALaunchWhosePortIsInUseLeavesTheOldKubeletRunning(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		h.do(func() { h.portTaken = ":9999" })
		h.write(kubelet.ConfigPath, "edited")
		a.Set(spec(2, "--healthz-port=9999"))
		a.Advance(3 * time.Minute)
		a.expect(running, 1, "port 9999 to be free")
		assert.Contains(t, h.read(kubelet.ConfigPath), "maxPods: 1", "the running kubelet's files are still repaired")

		// After a reboot, the previous launch runs again.
		a.stop()
		h.end(runner.Exit{}, "")
		a = h.startAgent()
		a.run(spec(2, "--healthz-port=9999"))
		a.expect(running, 2, "port 9999 to be free")
	})
}

func TestANewAgentReattachesToTheKubelet(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		a.stop()
		a = h.startAgent()
		assert.True(t, a.service().Healthy, "even before there is a spec")

		a.run(spec(1))
		a.expect(running, 1, "")
		a.stop()

		a = h.startAgent()
		a.run(spec(2))
		a.expect(running, 2, "")
	})
}

func TestAStopSurvivesAnAgentRestartButNotAReboot(t *testing.T) {
	started(t, func(_ *testing.T, h *fakeHost, a *agent) {
		a.send(service.Restart)
		a.expect(running, 2, "")
		a.send(service.Stop)
		a.send(service.Start)
		a.send(service.Start)
		a.expect(running, 3, "")
		a.send(service.Stop)
		a.stop()

		a = h.startAgent()
		a.run(spec(2))
		a.Advance(time.Hour)
		a.expect(runtime.ServiceStopped, 0, "keelson service start")
		a.stop()

		h.write("/proc/sys/kernel/random/boot_id", "another")
		a = h.startAgent()
		a.run(spec(2))
		a.expect(running, 4, "")
	})
}

func TestAPauseKeepsTheSpecAndRepairsNothing(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		a.send(service.Pause)
		a.stop()
		h.write(kubelet.ConfigPath, "edited")
		h.end(runner.Exit{Code: 1}, "")

		a = h.startAgent()
		a.run(spec(2))
		a.Advance(time.Hour)
		a.expect(running, 2, "")
		assert.True(t, a.Paused())
		assert.Equal(t, "1.34.1", h.started()[1].launch.Spec.Version)
		assert.Equal(t, "edited", h.read(kubelet.ConfigPath))

		// The spec is the one that runs, but the kubelet has read the edited file.
		a.Set(spec(1))
		a.send(service.Resume)
		a.expect(running, 3, "")
		assert.Contains(t, h.read(kubelet.ConfigPath), "maxPods: 1")
	})
}

func TestJoining(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, ca := newHost(t), testpki.NewCA("cluster")
		a := h.startAgent()
		token := func(token string) {
			a.Set(k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{Endpoint: "https://api", CA: ca.PEM, BootstrapToken: token}))
		}

		token("")
		a.Set(spec(1, "--kubeconfig=k"))
		a.expect(runtime.ServiceWaiting, 0, "waiting for a bootstrap token")

		token("dead")
		a.expectCode(reason.CertificatePending)

		for _, c := range []struct {
			logged, message string
			code            reason.Code
		}{
			{`Post \"https://api/apis\": dial tcp: connection refused`, "connection refused", reason.CertificatePending},
			{"certificatesigningrequests.certificates.k8s.io is forbidden", "is forbidden", reason.CertificateRefused},
			{"Unauthorized", "the cluster refuses the bootstrap token", reason.CertificateRefused},
		} {
			h.write("/logs/kubelet.log", `{"ts":1,"msg":"Unhandled Error","err":"kubelet: cannot create certificate signing request: `+c.logged+`"}`+"\n")
			a.Advance(time.Second)
			a.expect(running, 1, c.message)
			a.expectCode(c.code)
		}

		token("live")
		a.expect(running, 2, "to issue a client certificate")

		certificate, key := ca.Issue("system:node:a", time.Now().Add(time.Hour))
		h.write(kubelet.CertDir+"/kubelet-client-current.pem", certificate+key)
		a.Advance(time.Second)
		token("")
		a.expect(running, 2, "")

		a.Advance(2 * time.Hour)
		a.expect(running, 3, "waiting for a new token")
		a.expectCode(reason.CertificateExpired)
	})
}

func TestAnExitIsNoticedAfterTheControllerRestarts(t *testing.T) {
	started(t, func(t *testing.T, h *fakeHost, a *agent) {
		a.crash <- struct{}{}

		a.Advance(time.Minute)
		a.expect(running, 1, "")

		h.end(runner.Exit{Code: 3}, "")
		a.expect(runtime.ServiceBackoff, 0, "exit code 3")
		a.Advance(time.Second)
		a.expect(running, 2, "")
		assert.Equal(t, 1, a.service().Restarts)
	})
}
