// Package agent is the Keelson daemon, which you can extend with your own resources and controllers.
// It runs on Linux, and starts a real kubelet there.
package agent

import (
	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"go.uber.org/zap"

	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/client"
)

// Option configures the daemon.
type Option func(*settings)

type settings struct {
	configDir, stateDir, socket string
	listen, pkiDir              string
	metricsListen               string

	logger       *zap.Logger
	resources    []meta.ResourceWithRD
	controllers  []controller.Controller
	qControllers []controller.QController
}

func newSettings(options []Option) *settings {
	s := &settings{configDir: "/etc/keelson", stateDir: statedir.Default, socket: client.DefaultSocket}
	for _, option := range options {
		option(s)
	}

	return s
}

// WithResources adds resource types to the API; pass an empty resource of each. A type must be
// registered with protobuf.RegisterDynamic, and is served from its default namespace.
// Its fields are not masked, so mark a type that holds secrets as meta.Sensitive.
func WithResources(resources ...meta.ResourceWithRD) Option {
	return func(s *settings) { s.resources = append(s.resources, resources...) }
}

// WithControllers adds controllers. Each gets a ControllerStatus under its name.
func WithControllers(controllers ...controller.Controller) Option {
	return func(s *settings) { s.controllers = append(s.controllers, controllers...) }
}

// WithQControllers adds queue controllers, in the same way.
func WithQControllers(controllers ...controller.QController) Option {
	return func(s *settings) { s.qControllers = append(s.qControllers, controllers...) }
}

// WithConfigDir replaces /etc/keelson.
func WithConfigDir(dir string) Option { return func(s *settings) { s.configDir = dir } }

// WithStateDir replaces /var/lib/keelson.
func WithStateDir(dir string) Option { return func(s *settings) { s.stateDir = dir } }

// WithSocket replaces client.DefaultSocket.
func WithSocket(path string) Option { return func(s *settings) { s.socket = path } }

// WithListen also serves the API on a TCP address, with mutual TLS. The directory holds ca.crt, server.crt and server.key.
func WithListen(address, pkiDir string) Option {
	return func(s *settings) { s.listen, s.pkiDir = address, pkiDir }
}

// WithMetricsListen serves /metrics, /healthz and /readyz on a TCP address.
func WithMetricsListen(address string) Option { return func(s *settings) { s.metricsListen = address } }

// WithLogger sets where the daemon logs to. Without it, Run logs nothing, and Main uses its flags.
func WithLogger(logger *zap.Logger) Option { return func(s *settings) { s.logger = logger } }
