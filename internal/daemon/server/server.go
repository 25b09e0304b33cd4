// Package server is the agent's gRPC API: Keelson's NodeService, COSI's State service (read-only),
// and gRPC health and reflection.
//
// A connection is authenticated once (accept.go). Every call then passes one interceptor
// (interceptor.go), which checks the caller's role (access.go) and the limits (limits.go).
package server

import (
	"context"
	"net"
	"sync"
	"time"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/platform/doctor"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/membership"
)

// Node holds the parts of the daemon that the API reads and controls.
type Node struct {
	State      state.State
	Changes    *apply.Loop
	Supervisor *service.Supervisor
	Cluster    *nodeclient.Cluster
	Member     *membership.Member
	Log        kubeletlog.File
	Timeline   *eventlog.Log
	Disks      *doctor.DiskProbe

	Dependencies func() (*controller.DependencyGraph, error)
	Secrets      *redact.Redactor
	// TLS is nil unless the API is served on TCP.
	TLS *pki.Server
}

type nodeService struct {
	keelsonv1.UnimplementedNodeServiceServer
	Node

	reports reportLimiter
	started time.Time
	// comparing allows one Diff at a time, since each loads two whole configs.
	comparing sync.Mutex
}

// Server serves the API.
type Server struct {
	node Node
	// refusals is rate limited. It logs what an unauthorized client can trigger.
	logger, refusals *zap.Logger

	connections, calls *quota
	// gRPC limits the request size per server, so admins get a separate server.
	admins, others *backend
	// slowdown is that of the context of Serve, from which gRPC does not derive those of calls.
	slowdown clock.Slowdown
}

// New returns a server on which only the given resource types can be read.
func New(node Node, types []meta.ResourceWithRD, logger *zap.Logger) *Server {
	s := &Server{
		node: node, logger: logger,
		refusals:    logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return &rateLimitedCore{Core: core} })),
		connections: newQuota("connections", maxConnections), calls: newQuota("calls", maxCalls),
	}
	resources, actions := newStateService(node, types), &nodeService{Node: node, reports: newReportLimiter(), started: time.Now()}

	newBackend := func(maxRequestSize int) *backend {
		server := grpc.NewServer(
			grpc.StreamInterceptor(s.intercept), grpc.MaxRecvMsgSize(maxRequestSize), grpc.MaxHeaderListSize(maxHeaders), grpc.ConnectionTimeout(handshakeTimeout),
			// A client blocks without an error at this limit, so it is above maxCalls, which returns one.
			grpc.MaxConcurrentStreams(maxCalls+64),
			// A dynamic window would let each call buffer megabytes.
			grpc.StaticStreamWindowSize(64<<10),
		)

		cosiapi.RegisterStateServer(streamRegistrar{server}, resources)
		keelsonv1.RegisterNodeServiceServer(streamRegistrar{server}, actions)
		healthv1.RegisterHealthServer(streamRegistrar{server}, healthService{server: server})
		reflection.Register(streamRegistrar{server})

		return &backend{server: server, conns: make(chan net.Conn), closed: make(chan struct{})}
	}
	s.admins, s.others = newBackend(maxAdminRequest), newBackend(maxRequest)

	return s
}

// Serve runs until ctx ends. It then cancels open calls, because a watch never ends by itself.
// A listener that is not a Unix socket requires Node.TLS.
func (s *Server) Serve(ctx context.Context, listeners ...net.Listener) {
	var running sync.WaitGroup

	s.slowdown = clock.SlowdownOf(ctx)

	for _, b := range []*backend{s.admins, s.others} {
		running.Go(func() { _ = b.server.Serve(b) }) // it returns only after Stop
		running.Go(func() { <-ctx.Done(); b.server.Stop() })
	}

	for _, listener := range listeners {
		running.Go(func() { s.accept(ctx, listener) })
	}

	running.Wait()
}

// OpenCalls counts the calls in progress, including watches.
func (s *Server) OpenCalls() int { return s.calls.count() }

// healthService reports that the API is up, regardless of the kubelet's health. gRPC's own
// implementation is not used because it keeps every service name that was ever watched.
type healthService struct {
	healthv1.UnimplementedHealthServer

	server *grpc.Server
}

func (h healthService) List(context.Context, *healthv1.HealthListRequest) (*healthv1.HealthListResponse, error) {
	serving := &healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_SERVING}

	statuses := map[string]*healthv1.HealthCheckResponse{"": serving}
	for name := range h.server.GetServiceInfo() {
		statuses[name] = serving
	}

	return &healthv1.HealthListResponse{Statuses: statuses}, nil
}

func (h healthService) Check(ctx context.Context, request *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	all, _ := h.List(ctx, nil)
	if response, known := all.GetStatuses()[request.GetService()]; known {
		return response, nil
	}

	return nil, status.Errorf(codes.NotFound, "unknown service %.100q; leave the name empty", request.GetService())
}

func (h healthService) Watch(request *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) error {
	response, err := h.Check(stream.Context(), request)
	if err != nil {
		response = &healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_SERVICE_UNKNOWN}
	}

	if err := stream.Send(response); err != nil {
		return err
	}

	<-stream.Context().Done()

	return nil
}
