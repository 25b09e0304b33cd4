// Package host reads facts about the machine: its hostname, addresses and environment.
// controllers/host publishes them.
package host

import (
	"context"
	"net/netip"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/host"
)

// Source provides facts about a host. It is a Machine, or a fake in tests.
type Source interface {
	Hostname() (host.HostnameSpec, error)
	// Addresses lists the addresses, and marks those on the link that routes to apiServer, if that is set.
	Addresses(ctx context.Context, apiServer string) ([]host.Address, error)
	// Environment cannot fail: a fact that cannot be read keeps its last value.
	Environment(ctx context.Context, runtimeEndpoint string) plan.Environment

	// AddressesInUse returns what RememberAddresses was last given, even before a restart.
	AddressesInUse() []netip.Addr
	RememberAddresses([]netip.Addr) error

	// The watches call changed once they are established, and then on each change, until ctx ends.
	WatchHostname(ctx context.Context, changed func()) error
	WatchAddresses(ctx context.Context, changed func()) error
}

// Facts gathers the facts needed to plan a config, except for the kubelet's version.
func Facts(ctx context.Context, source Source, c *machineconfig.Config) (plan.Facts, error) {
	hostname, err := source.Hostname()
	if err != nil {
		return plan.Facts{}, err
	}

	addresses, err := source.Addresses(ctx, plan.NodeIPConfig(c).APIServer)

	return plan.Facts{
		Hostname:       hostname,
		Addresses:      addresses,
		AddressesInUse: source.AddressesInUse(),
		Environment:    source.Environment(ctx, c.Host.RuntimeEndpoint),
	}, err
}
