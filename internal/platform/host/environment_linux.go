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

// resolverFacts keeps the last answer while the file is missing or empty, as it is for a moment
// whenever a network manager rewrites it. A new answer would restart the kubelet.
func (m *Machine) resolverFacts() resolverFacts {
	m.memory.Lock()
	defer m.memory.Unlock()

	if text, _ := os.ReadFile(plan.DefaultResolvConf); len(text) > 0 || m.resolvConf == nil {
		m.resolvConf = &resolverFacts{isLocal: !plan.NamesRemoteServer(string(text)), hasUpstream: exists(plan.UpstreamResolvConf)}
	}

	return *m.resolvConf
}

type resolverFacts struct{ isLocal, hasUpstream bool }

// runtimeProbe asks each run of the container runtime once, and keeps the answer while it is away.
type runtimeProbe struct {
	mutex   sync.Mutex
	answers map[string]runtimeAnswer // by endpoint
}

type runtimeAnswer struct {
	socket os.FileInfo
	driver string
}

func (p *runtimeProbe) cgroupDriver(ctx context.Context, endpoint string) (driver string, seen bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()

	last, seen := p.answers[endpoint]

	// A runtime makes its socket anew at each start.
	socket, err := os.Stat(strings.TrimPrefix(endpoint, "unix://"))
	if err != nil || seen && os.SameFile(socket, last.socket) && socket.ModTime().Equal(last.socket.ModTime()) {
		return last.driver, seen
	}

	info, err := cri.Inspect(ctx, endpoint)
	if err != nil {
		return last.driver, seen
	}

	if p.answers == nil {
		p.answers = map[string]runtimeAnswer{}
	}

	p.answers[endpoint] = runtimeAnswer{socket, info.CgroupDriver}

	return info.CgroupDriver, true
}
