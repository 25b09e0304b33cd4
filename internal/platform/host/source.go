// Package host is the edge that reads the machine, and the controllers that publish what it finds.
package host

import (
	"context"
	"net/netip"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/host"
)

// Source tells facts about a host: Machine, or a made-up one in tests.
type Source interface {
	Hostname() (host.HostnameSpec, error)
	// Addresses marks those on the link that routes to apiServer, which may be empty.
	Addresses(ctx context.Context, apiServer string) ([]host.Address, error)
	// Environment cannot fail: what it cannot read keeps its last value.
	Environment(ctx context.Context, runtimeEndpoint string) plan.Environment

	// AddressesInUse returns what RememberAddresses was last given, also before a restart.
	AddressesInUse() []netip.Addr
	RememberAddresses([]netip.Addr) error

	// The watches call changed once they are in place, and then on each change, until ctx ends.
	WatchHostname(ctx context.Context, changed func()) error
	WatchAddresses(ctx context.Context, changed func()) error
}

// Facts gathers what is needed to plan a config, but for the kubelet.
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
