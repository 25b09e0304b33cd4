package pipeline_test

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/controller/generic"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/controllers/pipeline"
	"github.com/keelson-project/keelson/internal/engine"
	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

// lifecycle tests a controller for create, change, no-op, bad input and removal.
type lifecycle[T generic.ResourceWithRD] struct {
	controller kit.Controller
	id         resource.ID
	// others are the inputs that stay as they are.
	others []resource.Resource
	// same differs from changed, but not in a way that matters.
	first, changed, same, bad resource.Resource
	badMessage                string
	// observe returns the part of the output that changes.
	observe                func(T) any
	wantFirst, wantChanged any
}

func (l lifecycle[T]) run(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, name := kit.Start(t, l.controller), l.controller.Name()
		r.Set(l.others...)
		kit.AssertAbsent[T](r, l.id)
		kit.AssertStatus(r, name, runtime.ControllerWaiting, "waiting for")

		for _, step := range []struct {
			name     string
			act      func()
			want     any
			versions int
			state    runtime.ControllerState
			message  string
		}{
			{"create", func() { r.Set(l.first) }, l.wantFirst, 1, runtime.ControllerReady, ""},
			{"change", func() { r.Set(l.changed) }, l.wantChanged, 2, runtime.ControllerReady, ""},
			{"no change", func() { r.Set(l.same) }, l.wantChanged, 2, runtime.ControllerReady, ""},
			{"bad input", func() { r.Set(l.bad) }, l.wantChanged, 2, runtime.ControllerInvalid, l.badMessage},
			{"removal", func() { r.Remove(l.bad) }, l.wantChanged, 2, runtime.ControllerWaiting, l.bad.Metadata().ID()},
			{"return", func() { r.Set(l.first) }, l.wantFirst, 3, runtime.ControllerReady, ""},
		} {
			t.Log(step.name)
			step.act()
			assert.Equal(t, step.want, l.observe(kit.Get[T](r, l.id)))
			kit.AssertVersions[T](r, l.id, step.versions)
			kit.AssertStatus(r, name, step.state, step.message)
		}
	})
}

func machineConfig(text string) *config.MachineConfig {
	return config.NewMachineConfig(config.MachineConfigSpec{YAML: text})
}

// fromConfig fills in the steps of a controller whose input is the MachineConfig.
func (l lifecycle[T]) fromConfig(first, changed string) lifecycle[T] {
	l.first, l.changed, l.same = machineConfig(first), machineConfig(changed), machineConfig(changed+"\ndebug: true")
	l.bad, l.badMessage = machineConfig("machine: {kubelt: {}}"), "machine.kubelt: unknown key"

	return l
}

func TestKubeletConfig(t *testing.T) {
	lifecycle[*k8s.KubeletConfig]{
		controller: kit.KubeletConfigController(), id: k8s.KubeletConfigID,
		observe:   func(r *k8s.KubeletConfig) any { return r.TypedSpec().ClusterDNS },
		wantFirst: []string{"10.96.0.10"}, wantChanged: []string{"10.0.0.53"},
	}.fromConfig("", "machine: {kubelet: {clusterDNS: [10.0.0.53]}}").run(t)
}

func TestNodeIPConfig(t *testing.T) {
	lifecycle[*k8s.NodeIPConfig]{
		controller: kit.NodeIPConfigController(), id: k8s.NodeIPConfigID,
		observe:   func(r *k8s.NodeIPConfig) any { return r.TypedSpec().APIServer },
		wantFirst: "", wantChanged: "2001:db8::1",
	}.fromConfig("", "cluster: {controlPlane: {endpoint: 'https://[2001:db8::1]:6443'}}").run(t)
}

func TestKubeletSecrets(t *testing.T) {
	lifecycle[*k8s.KubeletSecrets]{
		controller: pipeline.KubeletSecrets(&pipeline.ConfigReader{}), id: k8s.KubeletSecretsID,
		observe:   func(r *k8s.KubeletSecrets) any { return r.TypedSpec().BootstrapToken },
		wantFirst: "", wantChanged: "abcdef.0123456789abcdef",
	}.fromConfig("", "cluster: {token: abcdef.0123456789abcdef}").run(t)
}

func TestStaticPodsFollowTheConfig(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := kit.Start(t, pipeline.KubeletSecrets(&pipeline.ConfigReader{}))

		r.Set(machineConfig("machine: {pods: [{metadata: {name: a}, spec: {containers: [{name: c}]}}]}"))
		kit.AssertVersions[*k8s.StaticPod](r, "default_a", 1)

		r.Set(machineConfig("machine: {pods: [{metadata: {name: b, namespace: ns}, spec: {containers: [{name: c}]}}]}"))
		kit.AssertAbsent[*k8s.StaticPod](r, "default_a")
		kit.AssertVersions[*k8s.StaticPod](r, "ns_b", 1)
	})
}

func hostname(name string) *host.Hostname { return host.NewHostname(host.HostnameSpec{Hostname: name}) }

func TestNodename(t *testing.T) {
	l := lifecycle[*k8s.Nodename]{
		controller: kit.NodenameController(), id: k8s.NodenameID, others: []resource.Resource{hostname("Kernel.example")},
		observe:   func(r *k8s.Nodename) any { return r.TypedSpec().Nodename },
		wantFirst: "kernel", wantChanged: "given",
	}.fromConfig("", "machine: {network: {hostname: given}}")
	l.bad, l.badMessage = machineConfig("machine: {network: {hostname: '---'}}"), "machine.network.hostname"
	l.run(t)
}

func TestNodenameWaitsRatherThanRegisterLocalhost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := kit.Start(t, kit.NodenameController())

		r.Set(machineConfig(""), hostname("localhost"))
		kit.AssertAbsent[*k8s.Nodename](r, k8s.NodenameID)
		kit.AssertStatus(r, "k8s.NodenameController", runtime.ControllerWaiting, `"localhost" is not a valid node name`)

		r.Set(hostname("node-a"))
		kit.AssertSpec(r, k8s.NewNodename(k8s.NodenameSpec{Nodename: "node-a", Source: "the kernel's hostname"}))
	})
}

func hostAddresses(prefixes ...string) *host.HostAddress {
	return host.NewHostAddress(host.HostAddressSpec{Addresses: xslices.Map(prefixes, func(prefix string) host.Address {
		return host.Address{Prefix: netip.MustParsePrefix(prefix), Link: "eth0"}
	})})
}

func validSubnets(subnets ...string) *k8s.NodeIPConfig {
	return k8s.NewNodeIPConfig(k8s.NodeIPConfigSpec{ValidSubnets: subnets})
}

func chosen(r *k8s.NodeIP) any { return xslices.Map(r.TypedSpec().Addresses, netip.Addr.String) }

func TestNodeIP(t *testing.T) {
	lifecycle[*k8s.NodeIP]{
		controller: kit.NodeIPController(), id: k8s.NodeIPID, others: []resource.Resource{hostAddresses("10.0.0.1/24", "192.0.2.1/24")},
		first: validSubnets("10.0.0.0/8"), changed: validSubnets("192.0.2.0/24"), same: validSubnets("192.0.2.0/25"),
		bad: validSubnets("eth0"), badMessage: `"eth0" is neither`,
		observe: chosen, wantFirst: []string{"10.0.0.1"}, wantChanged: []string{"192.0.2.1"},
	}.run(t)
}

func TestNodeIPWaitsForASecondFamilyOnlyAtFirstStart(t *testing.T) {
	for name, c := range map[string]struct {
		inUse    []netip.Addr
		arrives  time.Duration
		versions int
	}{
		"in time":         {nil, 3 * time.Second, 1},
		"too late":        {nil, 11 * time.Second, 2},
		"after a restart": {[]netip.Addr{netip.MustParseAddr("192.0.2.1")}, time.Second, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := kit.Start(t, pipeline.NodeIP(c.inUse))

				r.Set(validSubnets("::/0", "0.0.0.0/0"), hostAddresses("192.0.2.1/24"))
				r.Advance(c.arrives)
				r.Set(hostAddresses("192.0.2.1/24", "2001:db8::1/64"))

				assert.Equal(t, []string{"2001:db8::1", "192.0.2.1"}, chosen(kit.Get[*k8s.NodeIP](r, k8s.NodeIPID)))
				kit.AssertVersions[*k8s.NodeIP](r, k8s.NodeIPID, c.versions)
			})
		})
	}
}

func TestNodeIPSurvivesAFlapButNotALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := kit.Start(t, pipeline.NodeIP([]netip.Addr{netip.MustParseAddr("192.0.2.1")}))

		// As at boot, when a bridge is up long before DHCP has answered.
		r.Set(validSubnets(), hostAddresses("172.17.0.1/16"))
		r.Advance(time.Hour)
		kit.AssertStatus(r, "k8s.NodeIPController", runtime.ControllerWaiting, "not in the subnet of the lost address 192.0.2.1")

		r.Set(hostAddresses("172.17.0.1/16", "192.0.2.1/24"))
		r.Set(hostAddresses("172.17.0.1/16", "192.0.2.2/24"))
		r.Advance(9 * time.Second)
		assert.Equal(t, []string{"192.0.2.1"}, chosen(kit.Get[*k8s.NodeIP](r, k8s.NodeIPID)))
		kit.AssertStatus(r, "k8s.NodeIPController", runtime.ControllerWaiting, "[192.0.2.1] to come back")

		r.Advance(time.Second)
		assert.Equal(t, []string{"192.0.2.2"}, chosen(kit.Get[*k8s.NodeIP](r, k8s.NodeIPID)))
	})
}

func TestAFamilyThatIsLostDoesNotMoveToABridge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := kit.Start(t, kit.NodeIPController())
		dualStack := k8s.NewNodeIPConfig(k8s.NodeIPConfigSpec{ServiceSubnets: xslices.Map([]string{"fd00::/112", "10.96.0.0/12"}, netip.MustParsePrefix)})

		r.Set(dualStack, hostAddresses("192.0.2.1/24", "2001:db8::1/64"))
		r.Set(hostAddresses("172.17.0.1/16", "2001:db8::1/64"))
		r.Advance(time.Minute)
		r.Set(hostAddresses("172.17.0.1/16", "172.18.0.1/16", "2001:db8::1/64"))
		assert.Equal(t, []string{"2001:db8::1"}, chosen(kit.Get[*k8s.NodeIP](r, k8s.NodeIPID)))
	})
}

func TestNodeIPWaitsForTheRouteToANewEndpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := kit.Start(t, kit.NodeIPController())

		r.Set(k8s.NewNodeIPConfig(k8s.NodeIPConfigSpec{APIServer: "api.example"}), hostAddresses("192.0.2.1/24"))
		kit.AssertAbsent[*k8s.NodeIP](r, k8s.NodeIPID)
		kit.AssertStatus(r, "k8s.NodeIPController", runtime.ControllerWaiting, "the route to api.example")
	})
}

func extraConfig(fields k8s.Document) *k8s.KubeletConfig {
	return k8s.NewKubeletConfig(k8s.KubeletConfigSpec{ExtraConfig: fields})
}

func otherInputs() []resource.Resource {
	return []resource.Resource{
		k8s.NewNodename(k8s.NodenameSpec{Nodename: "a"}),
		host.NewHostProfile(host.HostProfileSpec{}),
		k8s.NewNodeIP(k8s.NodeIPSpec{Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}),
	}
}

func maxPods(r *k8s.KubeletSpec) any {
	var fields struct{ MaxPods int }

	_ = r.TypedSpec().Config.Decode(&fields)

	return fields.MaxPods
}

func TestKubeletSpec(t *testing.T) {
	lifecycle[*k8s.KubeletSpec]{
		controller: kit.KubeletSpecController(), id: k8s.KubeletSpecID, others: otherInputs(),
		first: extraConfig(`{"maxPods":1}`), changed: extraConfig(`{"maxPods":2}`), same: extraConfig(`{"maxPods":2,"failSwapOn":false}`),
		bad: extraConfig(`{"maxPods":-1}`), badMessage: "machine.kubelet.extraConfig.maxPods",
		observe: maxPods, wantFirst: 1, wantChanged: 2,
	}.run(t)
}

func TestKubeletSpecNeedsNoNodeIPWhenTheFlagIsSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := kit.Start(t, kit.KubeletSpecController())

		r.Set(append(otherInputs()[:2], extraConfig(""))...)
		kit.AssertStatus(r, "k8s.KubeletSpecController", runtime.ControllerWaiting, "nodeips/kubelet")

		r.Set(k8s.NewKubeletConfig(k8s.KubeletConfigSpec{ExtraArgs: map[string]k8s.ArgValues{"node-ip": {Values: []string{"10.0.0.1"}}}}))
		assert.Contains(t, kit.Get[*k8s.KubeletSpec](r, k8s.KubeletSpecID).TypedSpec().Args, "--node-ip=10.0.0.1")
	})
}

func TestKubeletSpecWaitsForAnInputFromAnOlderRevision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := kit.Start(t, kit.KubeletSpecController())
		fields, name := extraConfig(""), k8s.NewNodename(k8s.NodenameSpec{Nodename: "a"})

		engine.Stamp(fields, 2)
		engine.Stamp(name, 1)
		r.Set(append(otherInputs()[1:], fields, name)...)
		kit.AssertAbsent[*k8s.KubeletSpec](r, k8s.KubeletSpecID)
		kit.AssertStatus(r, "k8s.KubeletSpecController", runtime.ControllerWaiting, "nodenames is of revision 1, not 2")

		engine.Stamp(name, 2)
		r.Set(name)
		assert.EqualValues(t, 2, engine.RevisionOf(kit.Get[*k8s.KubeletSpec](r, k8s.KubeletSpecID)))
	})
}
