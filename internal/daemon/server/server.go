// Package server is the agent's gRPC API: COSI's State service, read-only, Keelson's NodeService,
// and gRPC's health and reflection.
//
// A connection is identified once (accept.go), and each of its calls passes one guard (guard.go),
// which applies the table of roles (access.go) and the limits (limits.go).
package server

import (
	"context"
	"net"
	"sync"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/state"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/internal/service"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/membership"
)

// Node is what the API reports on and acts through.
type Node struct {
	State      state.State
	Changes    *apply.Loop
	Supervisor *service.Supervisor
	Cluster    *nodeclient.Cluster
	Member     *membership.Member
	Log        kubeletlog.File

	Dependencies func() (*controller.DependencyGraph, error)
	Secrets      *redact.Redactor
	// TLS is nil unless the API is served on TCP.
	TLS *pki.Server
}

type nodeService struct {
	keelsonv1.UnimplementedNodeServiceServer
	Node

	reports turns
}

// Server serves the API.
type Server struct {
	node Node
	// refusals is for what a stranger can cause at will, and drops most of a flood.
	logger, refusals *zap.Logger

	connections, calls *quota
	// gRPC limits the size of requests for a whole server, so admins have one of their own.
	admins, others *door
	servers        map[*door]*grpc.Server
}

// New makes the server. Only the given types can be read.
func New(node Node, types []meta.ResourceWithRD, logger *zap.Logger) *Server {
	s := &Server{
		node: node, logger: logger, admins: newDoor(), others: newDoor(), servers: map[*door]*grpc.Server{},
		refusals:    logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return &rationed{Core: core} })),
		connections: newQuota("connections", maxConnections), calls: newQuota("calls", maxCalls),
	}
	resources, actions := stateService{catalog: newCatalog(node, types)}, &nodeService{Node: node, reports: newTurns()}

	for door, largest := range map[*door]int{s.admins: maxAdminRequest, s.others: maxRequest} {
		server := grpc.NewServer(
			grpc.StreamInterceptor(s.guard), grpc.MaxRecvMsgSize(largest), grpc.MaxHeaderListSize(maxHeaders), grpc.ConnectionTimeout(handshakeTimeout),
			// At this limit a client waits in silence, so it is above the one at which it is told.
			grpc.MaxConcurrentStreams(maxCalls+64),
			// A window that grew with the traffic would let each call park megabytes.
			grpc.StaticStreamWindowSize(64<<10),
		)
		s.servers[door] = server

		cosiapi.RegisterStateServer(guarded{server}, resources)
		keelsonv1.RegisterNodeServiceServer(guarded{server}, actions)
		healthv1.RegisterHealthServer(guarded{server}, healthService{server: server})
		reflection.Register(guarded{server})
	}

	return s
}

// Serve runs until ctx ends. It then cuts open calls short, since a watch would never end by itself.
// Any listener but a Unix socket needs the node's TLS.
func (s *Server) Serve(ctx context.Context, listeners ...net.Listener) {
	var running sync.WaitGroup

	for door, server := range s.servers {
		running.Go(func() { _ = server.Serve(door) }) // only Stop closes a door
		running.Go(func() { <-ctx.Done(); server.Stop() })
	}

	for _, listener := range listeners {
		running.Go(func() { s.accept(ctx, listener) })
	}

	running.Wait()
}

// OpenCalls counts the calls under way, watches included.
func (s *Server) OpenCalls() int { return s.calls.count() }
