package controllertest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/controller/generic/qtransform"
	"github.com/cosi-project/runtime/pkg/controller/generic/transform"
	"github.com/stretchr/testify/assert"
	"go.uber.org/zap"

	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// spy takes the failures that the kit reports.
type spy struct {
	testing.TB

	failures []string
}

func (s *spy) Errorf(format string, args ...any) {
	s.failures = append(s.failures, fmt.Sprintf(format, args...))
}

func (s *spy) take() string {
	all := strings.Join(s.failures, "\n")
	s.failures = nil

	return all
}

func shout(_ context.Context, _ controller.Reader, _ *zap.Logger, in *host.Hostname, out *k8s.Nodename) error {
	switch name := in.TypedSpec().Hostname; name {
	case "error":
		return errors.New("on purpose")
	case "panic":
		panic("on purpose")
	default:
		out.TypedSpec().Nodename = strings.ToUpper(name)

		return nil
	}
}

func outsiders() map[string]func() kit.Controller {
	toOutput := func(*host.Hostname) *k8s.Nodename { return k8s.NewNodename(k8s.NodenameSpec{}) }

	return map[string]func() kit.Controller{
		"plain": func() kit.Controller {
			return transform.NewController(transform.Settings[*host.Hostname, *k8s.Nodename]{Name: "Shout", MapMetadataFunc: toOutput, TransformFunc: shout})
		},
		"queue": func() kit.Controller {
			return qtransform.NewQController(qtransform.Settings[*host.Hostname, *k8s.Nodename]{
				Name: "Shout", MapMetadataFunc: toOutput, TransformFunc: shout, UnmapMetadataFunc: func(*k8s.Nodename) *host.Hostname { return hostname("") },
			})
		},
	}
}

func hostname(name string) *host.Hostname { return host.NewHostname(host.HostnameSpec{Hostname: name}) }

func nodename(name string) *k8s.Nodename { return k8s.NewNodename(k8s.NodenameSpec{Nodename: name}) }

func TestRunsBothKindsOfController(t *testing.T) {
	for name, outsider := range outsiders() {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := kit.Start(t, outsider())

				r.Set(hostname("a"))
				r.Set(hostname("b"))
				r.Set(hostname("B"))
				kit.AssertSpec(r, nodename("B"))
				kit.AssertStatus(r, "Shout", runtime.ControllerReady, "")

				r.Remove(hostname(""))
				kit.AssertAbsent[*k8s.Nodename](r, k8s.NodenameID)

				r.Set(hostname("c"))
				kit.AssertSpec(r, nodename("C"))
			})
		})
	}
}

func TestACrashFailsTheTestUnlessAllowed(t *testing.T) {
	for name, outsider := range outsiders() {
		for _, how := range []string{"error", "panic"} {
			t.Run(name+"/"+how, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					s := &spy{TB: t}
					r := kit.Start(s, outsider())

					r.Set(hostname(how))
					assert.Regexp(t, "(?s)Shout crashed: .*on purpose", s.take())

					r.AllowCrash("Shout")
					r.Advance(time.Minute)
					kit.AssertStatus(r, "Shout", runtime.ControllerFailed, "on purpose")
					assert.Empty(t, s.take())
				})
			})
		}
	}
}

func TestEachAssertionCanFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &spy{TB: t}
		r := kit.Start(s, kit.NodenameController())

		kit.AssertSpec(r, nodename("a"))
		assert.Contains(t, s.take(), "k8s.NodenameController is waiting: waiting for machineconfigs/active")

		r.Set(nodename("b"))
		kit.AssertSpec(r, nodename("a"))
		assert.Contains(t, s.take(), "nodename: b\n\nwant\nnodename: a")

		kit.AssertAbsent[*k8s.Nodename](r, k8s.NodenameID)
		assert.Contains(t, s.take(), "exists")

		kit.AssertVersions[*k8s.Nodename](r, k8s.NodenameID, 2)
		assert.Contains(t, s.take(), "has had 1 versions, want 2")

		kit.AssertStatus(r, "k8s.NodenameController", runtime.ControllerWaiting, "Godot")
		assert.Contains(t, s.take(), "Godot")
	})
}

func TestRender(t *testing.T) {
	spec := kit.Render(t, kit.Facts{Hostname: "a.example", KubeletVersion: "1.25.3"}, "", "machine: {kubelet: {extraArgs: {v: 2}}}")

	assert.Subset(t, spec.Args, []string{"--hostname-override=a", "--node-ip=192.0.2.10", "--v=2", "--container-runtime-endpoint=unix:///run/containerd/containerd.sock"})
}
