// Package kubeprism replaces Talos's loopback proxy to the API server, which the CNI and
// kube-proxy of a Talos cluster dial on every node.
package kubeprism

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/controllers/pipeline"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/pkg/reconcile"
	"github.com/keelson-project/keelson/resources/config"
)

// ControllerName is the ID of its ControllerStatus.
const ControllerName = "k8s.KubePrismController"

// Controller forwards the port while the config enables KubePrism.
func Controller(configs *pipeline.ConfigReader) controller.Controller {
	p := &prism{configs: configs}

	return &reconcile.Controller{ID: ControllerName, In: []controller.Input{reconcile.Input[*config.MachineConfig]()}, Step: p.step}
}

type prism struct {
	configs *pipeline.ConfigReader
	// running is nil while nothing is forwarded.
	running *forwarder
}

// route is zero if there is nothing to forward.
type route struct{ from, to string }

func routeOf(cluster machineconfig.Cluster) (route, error) {
	endpoint, err := url.Parse(cluster.Endpoint)
	if err != nil || cluster.KubePrismPort == 0 || cluster.Endpoint == "" {
		return route{}, err
	}

	host, port := endpoint.Hostname(), cmp.Or(endpoint.Port(), "443")
	listenPort := strconv.Itoa(int(cluster.KubePrismPort))

	if address, _ := netip.ParseAddr(host); port == listenPort && (host == "localhost" || host == "127.0.0.1" || address.IsUnspecified()) {
		return route{}, fmt.Errorf("the endpoint %s is KubePrism's own port; name the API server in cluster.controlPlane.endpoint, or turn machine.features.kubePrism off", cluster.Endpoint)
	}

	return route{net.JoinHostPort("127.0.0.1", listenPort), net.JoinHostPort(host, port)}, nil
}

func (p *prism) step(ctx context.Context, step *reconcile.Step) error {
	var wanted route

	c, err := p.configs.Read(ctx, step)
	if err == nil {
		if wanted, err = routeOf(c.Cluster); err != nil {
			err = reconcile.Invalid(err)
		}
	}

	if p.running != nil && (p.running.route != wanted || p.running.ctx.Err() != nil) {
		p.running.stop()
		p.running = nil
	}

	if p.running != nil || wanted == (route{}) {
		return err
	}

	if p.running, err = forward(ctx, wanted, step.Logger); errors.Is(err, syscall.EADDRINUSE) {
		step.After(time.Second)

		return reconcile.Waiting("%s to be free for KubePrism; stop the program that uses it, or turn machine.features.kubePrism off", wanted.from)
	}

	return err
}

const (
	// dialTimeout is shared among the endpoint's addresses, which are tried in turn.
	dialTimeout = 10 * time.Second
	// acceptRetryDelay avoids a busy loop while the process is out of file descriptors.
	acceptRetryDelay = 100 * time.Millisecond
)

// forwarder passes TCP through untouched, so TLS stays between the client and the API server.
type forwarder struct {
	route

	logger  *zap.Logger
	cancel  context.CancelFunc
	ctx     context.Context
	tasks   sync.WaitGroup
	failing atomic.Bool
}

// forward serves until ctx ends, or it is stopped.
func forward(ctx context.Context, r route, logger *zap.Logger) (*forwarder, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.from)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	f := &forwarder{route: r, logger: logger, ctx: ctx, cancel: cancel}

	f.tasks.Go(func() {
		<-ctx.Done()

		_ = listener.Close()
	})
	f.tasks.Go(func() {
		for ctx.Err() == nil {
			if client, err := listener.Accept(); err == nil {
				f.tasks.Go(func() { f.serve(ctx, client) })
			} else if ctx.Err() == nil {
				time.Sleep(acceptRetryDelay)
			}
		}
	})
	logger.Info("forwarding " + r.from + " to " + r.to)

	return f, nil
}

// stop also closes the open connections, so that no watch stays on the old endpoint.
func (f *forwarder) stop() {
	f.cancel()
	f.tasks.Wait()
}

func (f *forwarder) serve(ctx context.Context, client net.Conn) {
	defer func() { _ = client.Close() }()

	server, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", f.to)
	if wasFailing := f.failing.Swap(err != nil); err != nil {
		if !wasFailing && ctx.Err() == nil {
			f.logger.Warn("KubePrism cannot reach the endpoint", zap.Error(err))
		}

		return
	}

	closeBoth := func() { _, _ = client.Close(), server.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()

	// EOF closes only its own direction, because a response may still be on its way.
	pipe := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if tcp, ok := to.(*net.TCPConn); err != nil || !ok || tcp.CloseWrite() != nil {
			closeBoth()
		}
	}

	var upstream sync.WaitGroup

	upstream.Go(func() { pipe(server, client) })
	pipe(client, server)
	upstream.Wait()
}
