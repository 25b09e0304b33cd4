package service

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/keelson-project/keelson/internal/platform/cri"
)

// Probes are the checks that the supervisor makes on the host.
type Probes interface {
	// Runtime fails unless the container runtime could serve a kubelet.
	Runtime(ctx context.Context, endpoint string) error
	// CanBind fails if an address cannot be bound.
	CanBind(ctx context.Context, address string) error
	// Health waits for the answer until ctx ends.
	Health(ctx context.Context, address string) error
	Activity(pid int) Activity
	// WatchOOM takes the cgroup that the process may move itself to, or "".
	WatchOOM(pid int, laterCgroup string) OOMWatch
}

// Sockets implements Probes on a real host.
type Sockets struct{}

// Runtime implements Probes.
func (Sockets) Runtime(ctx context.Context, endpoint string) error {
	_, err := cri.Inspect(ctx, endpoint)

	return err
}

// CanBind implements Probes.
func (Sockets) CanBind(ctx context.Context, address string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}

	return listener.Close()
}

// Health implements Probes.
func (Sockets) Health(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/healthz", nil)
	if err != nil {
		return err
	}

	// A separate transport ignores the environment's proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}

	_ = response.Body.Close()

	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", address, response.Status)
	}

	return nil
}
