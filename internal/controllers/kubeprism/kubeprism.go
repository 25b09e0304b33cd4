// Package kubeprism replaces Talos's loopback proxy to the API server, which the CNI and
// kube-proxy of a Talos cluster dial on every node.
package kubeprism

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"syscall"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"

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

	c, _, err := p.configs.Read(ctx, step)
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
