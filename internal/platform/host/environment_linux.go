package host

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/cri"
)

// Environment implements Source.
func (m *Machine) Environment(ctx context.Context, runtimeEndpoint string) plan.Environment {
	driver, seen := m.runtime.cgroupDriver(ctx, runtimeEndpoint)
	resolver := m.resolverFacts()

	return plan.Environment{
		RuntimeUnseen:       !seen,
		CgroupDriver:        driver,
		InContainer:         inContainer(),
		ResolverIsLocal:     resolver.isLocal,
		HasUpstreamResolver: resolver.hasUpstream,
	}
}

func exists(name string) bool {
	_, err := os.Stat(name)

	return err == nil
}

func inContainer() bool {
	var sysctls unix.Statfs_t

	return slices.ContainsFunc([]string{"/run/systemd/container", "/run/.containerenv", "/.dockerenv"}, exists) ||
		unix.Statfs("/proc/sys/kernel", &sysctls) == nil && sysctls.Flags&unix.ST_RDONLY != 0
}

// resolverFacts keeps its last result while the file is missing or empty, as it is for a moment
// whenever a network manager rewrites it. A different result would restart the kubelet.
func (m *Machine) resolverFacts() resolverFacts {
	m.mutex.Lock()
	defer m.mutex.Unlock()

	if text, _ := os.ReadFile(plan.DefaultResolvConf); len(text) > 0 || m.resolvConf == nil {
		m.resolvConf = &resolverFacts{isLocal: !plan.NamesRemoteServer(string(text)), hasUpstream: exists(plan.UpstreamResolvConf)}
	}

	return *m.resolvConf
}

type resolverFacts struct{ isLocal, hasUpstream bool }

// runtimeCache queries the container runtime once per start, and keeps the result while it is down.
type runtimeCache struct {
	mutex   sync.Mutex
	results map[string]runtimeResult // by endpoint
}

type runtimeResult struct {
	socket os.FileInfo
	driver string
}

func (c *runtimeCache) cgroupDriver(ctx context.Context, endpoint string) (driver string, seen bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	last, seen := c.results[endpoint]

	// A runtime recreates its socket at each start.
	socket, err := os.Stat(strings.TrimPrefix(endpoint, "unix://"))
	if err != nil || seen && os.SameFile(socket, last.socket) && socket.ModTime().Equal(last.socket.ModTime()) {
		return last.driver, seen
	}

	info, err := cri.Inspect(ctx, endpoint)
	if err != nil {
		return last.driver, seen
	}

	if c.results == nil {
		c.results = map[string]runtimeResult{}
	}

	c.results[endpoint] = runtimeResult{socket, info.CgroupDriver}

	return info.CgroupDriver, true
}
