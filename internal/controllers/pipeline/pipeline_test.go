package pipeline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/plan"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestOneEditGivesOneSpec(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := kit.StartPipeline(t, kit.Facts{Addresses: hostAddresses("10.0.0.1/24", "10.0.1.1/24").TypedSpec().Addresses})

		// Each edit changes all four inputs of the KubeletSpec.
		for i := 1; i <= 200; i++ {
			p.SetConfig(fmt.Sprintf(`
machine: {network: {hostname: n%[1]d}, kubelet: {extraConfig: {maxPods: %[1]d}, nodeIP: {validSubnets: [10.0.%[2]d.0/24]}}}
cluster: {controlPlane: {endpoint: "https://api%[1]d.example"}}
---
{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, cgroupRoot: /%[1]d}`, i, i%2))
			kit.AssertVersions[*k8s.KubeletSpec](p.Runtime, k8s.KubeletSpecID, i)
		}
	})
}

func TestAddressesThatComeAndGoLeaveTheSpecAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		with := func(prefixes ...string) kit.Facts {
			return kit.Facts{Addresses: hostAddresses(prefixes...).TypedSpec().Addresses}
		}

		p := kit.StartPipeline(t, with("192.0.2.20/24"))
		p.SetConfig("")
		p.SetFacts(with("192.0.2.20/24", "192.0.2.7/32", "10.244.0.1/24", "10.0.0.1/24"))
		p.SetFacts(with("10.244.0.1/24"))
		p.Advance(time.Hour)
		kit.AssertStatus(p.Runtime, "k8s.NodeIPController", runtime.ControllerWaiting, "10.244.0.1/24 on eth0 (in a pod subnet)")

		p.SetFacts(with("10.0.0.1/24", "192.0.2.20/24"))
		kit.AssertStatus(p.Runtime, "k8s.KubeletSpecController", runtime.ControllerReady, "")
		kit.AssertVersions[*k8s.KubeletSpec](p.Runtime, k8s.KubeletSpecID, 1)
	})
}

func TestThePlanEqualsTheSettledPipeline(t *testing.T) {
	files, err := filepath.Glob("../../../examples/patches/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)

	addresses := hostAddresses("192.0.2.20/24", "10.0.0.1/24", "2001:db8::1/64").TypedSpec().Addresses

	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)

		loaded, problems := machineconfig.Load(machineconfig.Layer{}, machineconfig.Layer{Name: file, Data: text})
		require.NoError(t, problems.Err())

		planned := plan.Make(loaded, plan.Facts{
			Hostname: host.HostnameSpec{Hostname: "A.example"}, Addresses: addresses,
			Environment: plan.Environment{CgroupDriver: "systemd"}, Kubelet: config.Pin{Source: "kubelet", Version: "1.34.3"},
		})
		settled := kit.Render(t, kit.Facts{Hostname: "A.example", Addresses: addresses, CgroupDriver: "systemd", KubeletVersion: "1.34.3"}, "", string(text))
		assert.Equal(t, planned.Spec, settled, file)
	}
}
