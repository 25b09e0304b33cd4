package preflight

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/host"
)

func TestAddressMoves(t *testing.T) {
	addresses := []host.Address{
		{Prefix: netip.MustParsePrefix("192.0.2.5/24"), Link: "eth0", DefaultRoute: true},
		{Prefix: netip.MustParsePrefix("198.51.100.5/24"), Link: "eth1"},
		{Prefix: netip.MustParsePrefix("10.244.9.5/24"), Link: "eth2", RoutesToAPIServer: true},
		{Prefix: netip.MustParsePrefix("10.244.1.1/24"), Link: "br7"},
		{Prefix: netip.MustParsePrefix("10.88.0.1/24"), Link: "cni0"},
	}
	side := func(patch string) plan.Side {
		config, problems := machineconfig.Load(plan.EmptyConfig(), machineconfig.Layer{Name: "p", Data: []byte(patch)})
		require.NoError(t, problems.Err())

		return plan.Side{Config: config}
	}

	for _, c := range []struct{ patch, to, want string }{
		{"cluster: {network: {podSubnets: [192.0.2.0/24]}}", "198.51.100.5", "cluster.network.podSubnets: this covers the node's address 192.0.2.5"},
		{"cluster: {network: {serviceSubnets: [192.0.0.0/16]}}", "198.51.100.5", "cluster.network.serviceSubnets: this covers"},
		{"machine: {kubelet: {nodeIP: {validSubnets: [10.88.0.0/16]}}}", "10.88.0.1", "validSubnets: the node's address would move to 10.88.0.1 on cni0"},
		{"machine: {kubelet: {extraArgs: {node-ip: 10.244.1.1}}}", "10.244.1.1", "node-ip: the node's address would move to 10.244.1.1 on br7"},
		{"machine: {kubelet: {nodeIP: {validSubnets: [198.51.100.0/24]}}}", "198.51.100.5", ""},
		{"cluster: {network: {podSubnets: [10.88.0.0/16]}}", "10.244.9.5", ""},
	} {
		move := addressMove{
			Difference: &Difference{From: side("machine: {}"), To: side(c.patch)},
			from:       []netip.Addr{addresses[0].Prefix.Addr()}, to: []netip.Addr{netip.MustParseAddr(c.to)},
		}

		if err := append(move.coveredBySubnets(), move.ontoPodNetwork(addresses)...).Err(); c.want == "" {
			assert.NoError(t, err, c.patch)
		} else {
			assert.ErrorContains(t, err, c.want, c.patch)
		}
	}
}
