package service

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/keelson-project/keelson/internal/cri"
	"github.com/keelson-project/keelson/internal/launch"
)

// Probes is what the supervisor asks over sockets.
type Probes interface {
	// Runtime fails unless the container runtime could serve a kubelet.
	Runtime(ctx context.Context, endpoint string) error
	// Vacant fails if a port of the kubelet's is taken. The error follows "waiting for".
	Vacant(context.Context, *launch.Launch) error
	Health(ctx context.Context, address string) error
}

// Sockets is the Probes of a real host.
type Sockets struct{}

// Runtime implements Probes.
func (Sockets) Runtime(ctx context.Context, endpoint string) error {
	_, err := cri.Inspect(ctx, endpoint)

	return err
}

// Vacant implements Probes. A stranger on the health port would answer for our kubelet.
func (Sockets) Vacant(ctx context.Context, l *launch.Launch) error {
	for _, address := range []string{net.JoinHostPort("", strconv.Itoa(int(l.Settings.Port))), l.HealthAddress()} {
		if address == "" {
			continue
		}

		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return fmt.Errorf("%s to be free (%w); if another kubelet has it, stop that one: systemctl disable --now kubelet", address, err)
		}

		_ = listener.Close()
	}

	return nil
}

// Health implements Probes.
func (Sockets) Health(ctx context.Context, address string) error {
	const timeout = 2 * time.Second

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/healthz", nil)
	if err != nil {
		return err
	}

	// A transport of its own ignores the environment's proxy.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if ctx.Err() != nil && err != nil {
		return fmt.Errorf("%s gave no answer in %s", address, timeout)
	} else if err != nil {
		return err
	}

	_ = response.Body.Close()

	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", address, response.Status)
	}

	return nil
}
