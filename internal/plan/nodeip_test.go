package plan_test

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/siderolabs/gen/ensure"
	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestMain(m *testing.M) {
	ensure.NoError(flag.Set("rapid.seed", "1"))
	ensure.NoError(flag.Set("rapid.nofailfile", "true"))
	m.Run()
}

func load(t *testing.T, text string) *machineconfig.Config {
	config, problems := machineconfig.Load(machineconfig.Layer{Name: "config", Data: []byte(text)})
	require.NoError(t, problems.Err())

	return config
}

// addresses reads "192.0.2.1/24 default, 10.0.0.1/8 down".
func addresses(text string) []host.Address {
	return xslices.Map(strings.Split(text, ","), func(text string) host.Address {
		words := strings.Fields(text)
		has := func(word string) bool { return slices.Contains(words, word) }

		return host.Address{
			Prefix: netip.MustParsePrefix(words[0]), Link: "eth0", LinkDown: has("down"), Local: has("local"), Tentative: has("tentative"), Temporary: has("temporary"),
			Deprecated: has("deprecated"), Dynamic: has("dynamic"), Secondary: has("secondary"), DefaultRoute: has("default"), RoutesToAPIServer: has("api"),
		}
	})
}

func subnets(list string) string {
	return "machine: {kubelet: {nodeIP: {validSubnets: [" + list + "]}}}"
}

func TestNodeIP(t *testing.T) {
	const (
		dualStack  = "cluster: {network: {serviceSubnets: ['fd00:96::/112', 10.96.0.0/16]}}"
		multihomed = "10.20.0.5/24, 100.64.0.9/32, 172.17.0.1/16, 203.0.113.10/24 default"
	)

	for name, c := range map[string]struct{ config, host, inUse, want, loser string }{
		"the default route's link":       {"", multihomed, "", "[203.0.113.10]", "is on the link with the default route"},
		"the API server's link first":    {"", multihomed + ", 192.168.1.2/24 api", "", "[192.168.1.2]", "routes to the API server"},
		"the address in use before all":  {"", "192.0.2.7/24 api default, 198.51.100.20/24", "198.51.100.20", "[198.51.100.20]", "is already in use"},
		"an earlier entry before in use": {subnets("10.0.0.0/8, 203.0.113.0/24"), multihomed, "203.0.113.10", "[10.20.0.5]", "an earlier entry"},
		"a bare address":                 {subnets("172.17.0.1"), multihomed, "", "[172.17.0.1]", "not in validSubnets"},
		"an undeclared /32 VIP":          {subnets("192.0.2.0/24"), "192.0.2.5/32, 192.0.2.20/24", "", "[192.0.2.20]", "is a primary address"},
		"a VIP beside a DHCP lease":      {"", "192.0.2.5/24 secondary, 192.0.2.20/24 dynamic", "", "[192.0.2.20]", "is a primary address"},
		"static before DHCP":             {"", "10.0.0.1/24 dynamic, 192.0.2.20/24", "", "[192.0.2.20]", "is static"},
		"static before SLAAC":            {subnets("'::/0'"), "2001:db8::1/64 dynamic, 2001:db8::2/128", "", "[2001:db8::2]", "is static"},
		"a declared VIP":                 {"machine: {network: {interfaces: [{vip: {ip: 192.0.2.5}}]}}", "192.0.2.5/24, 192.0.2.20/24 secondary", "192.0.2.5", "[192.0.2.20]", "a declared VIP"},
		"exclusions alone":               {subnets("'!203.0.113.0/24', '!10.20.0.5'"), multihomed, "", "[172.17.0.1]", "excluded by !203.0.113.0/24"},
		"left to right":                  {subnets("0.0.0.0/0, '!0.0.0.0/0', 100.64.0.0/10"), multihomed, "", "[100.64.0.9]", "excluded by"},
		"pod and service subnets":        {subnets("10.0.0.0/8"), "10.244.0.1/24, 10.96.0.1/32", "", "[]", "in a pod subnet"},
		"one family by default":          {"", "2001:db8::1/64, 192.0.2.1/24", "", "[192.0.2.1]", "its IP family is not requested"},
		"families in service order":      {dualStack, "192.0.2.1/24, 2001:db8::1/64, 2001:db8::2/64", "", "[2001:db8::1 192.0.2.1]", "is lower"},
		"unusable addresses": {
			dualStack, "127.0.0.1/8 local, 169.254.1.1/16, 10.0.0.1/8 down, 2001:db8::1/64 tentative, 2001:db8::2/64 temporary, 2001:db8::3/64 deprecated", "", "[]", "its link is down",
		},
		"a node-ip flag": {"machine: {kubelet: {extraArgs: {node_ip: 10.20.0.5}}}", multihomed, "", "[]", "extraArgs sets node-ip"},
	} {
		t.Run(name, func(t *testing.T) {
			choice := plan.NodeIP(plan.NodeIPConfig(load(t, c.config)), addresses(c.host), xslices.Map(strings.Fields(c.inUse), netip.MustParseAddr))

			assert.Equal(t, c.want, fmt.Sprint(choice.Addresses))
			assert.Len(t, choice.Candidates, len(addresses(c.host)))
			assert.Contains(t, fmt.Sprint(choice.Candidates), c.loser)
		})
	}
}

func TestATieBetweenAddressesIsAWarning(t *testing.T) {
	assert.Equal(t, []string{"10.0.0.1 was chosen over 10.1.0.1 only because it is lower; validSubnets can decide"},
		plan.NodeIP(k8s.NodeIPConfigSpec{}, addresses("10.1.0.1/24, 10.0.0.1/24"), nil).Warnings)
}

func TestTheChoiceIgnoresOrderAndIsStable(t *testing.T) {
	anyAddress := rapid.Custom(func(t *rapid.T) host.Address {
		prefix := rapid.SampledFrom([]string{"192.0.2.%d/24", "10.0.0.%d/32", "2001:db8::%d/64"}).Draw(t, "prefix")
		flags := rapid.SliceOfN(rapid.SampledFrom([]string{"down", "dynamic", "secondary", "default", "api"}), 0, 2).Draw(t, "flags")

		return addresses(fmt.Sprintf(prefix, rapid.IntRange(1, 9).Draw(t, "host")) + " " + strings.Join(flags, " "))[0]
	})
	config := plan.NodeIPConfig(load(t, subnets("0.0.0.0/0, '::/0'")))

	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfDistinct(anyAddress, func(a host.Address) netip.Prefix { return a.Prefix }).Draw(t, "addresses")
		choice := plan.NodeIP(config, all, nil)

		assert.Equal(t, choice.NodeIPSpec, plan.NodeIP(config, rapid.Permutation(all).Draw(t, "order"), nil).NodeIPSpec)
		assert.Equal(t, choice.NodeIPSpec, plan.NodeIP(config, all, choice.Addresses).NodeIPSpec)
		assert.Subset(t, plan.NodeIP(config, append(all, anyAddress.Draw(t, "newcomer")), choice.Addresses).Addresses, choice.Addresses)
	})
}

func TestPlaceholderAddressesMatchTheConfig(t *testing.T) {
	for config, want := range map[string]string{
		"":                                     "[192.0.2.10]",
		subnets("10.1.2.3"):                    "[10.1.2.3]",
		subnets("'!192.0.2.0/24'"):             "[198.51.100.10]",
		subnets("'fd00::/8', 10.0.0.0/8"):      "[fd00::a 10.0.0.10]",
		subnets("10.0.0.0/24, '!10.0.0.0/25'"): "[10.0.0.254]",
	} {
		c := load(t, config)
		assert.Equal(t, want, fmt.Sprint(plan.NodeIP(plan.NodeIPConfig(c), plan.PlaceholderAddresses(c), nil).Addresses), config)
	}
}
