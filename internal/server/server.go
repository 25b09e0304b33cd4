// Package server is the agent's gRPC API: COSI's State service, read-only, and Keelson's NodeService.
package server

import (
	"context"
	"errors"
	"net"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/state"
	cosiserver "github.com/cosi-project/runtime/pkg/state/protobuf/server"
	"github.com/siderolabs/gen/panicsafe"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/change"
	"github.com/keelson-project/keelson/internal/kubeletlog"
	"github.com/keelson-project/keelson/internal/service"
)

// Node is what the API reports on and acts through.
type Node struct {
	State      state.State
	Changes    *change.Loop
	Supervisor *service.Supervisor
	Log        kubeletlog.File
}

type nodeService struct {
	keelsonv1.UnimplementedNodeServiceServer
	Node
}

// New makes the server. Only the given types can be read.
func New(node Node, types []meta.ResourceWithRD, logger *zap.Logger) *grpc.Server {
	// Some incomplete requests make COSI's handlers panic, before any filter sees them.
	recovered := func(method string, handle func() error) error {
		err := panicsafe.RunErr(handle)
		if panicsafe.IsPanic(err) {
			logger.Warn("a request made its handler panic", zap.String("method", method), zap.Error(err))

			return status.Error(codes.Internal, "the request could not be handled; is it complete?")
		}

		return err
	}

	server := grpc.NewServer(
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
			err = recovered(info.FullMethod, func() (err error) {
				response, err = handler(ctx, request)

				return err
			})

			return response, err
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return recovered(info.FullMethod, func() error { return handler(service, stream) })
		}),
	)

	cosiapi.RegisterStateServer(server, cosiserver.NewState(state.Filter(node.State, readOnly(types))))
	keelsonv1.RegisterNodeServiceServer(server, &nodeService{Node: node})

	return server
}

// Serve runs until ctx ends. It then cuts open calls short, since a watch would never end by itself.
func Serve(ctx context.Context, server *grpc.Server, listener net.Listener) error {
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()

	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}

	return nil
}

// readOnly also turns away unknown types and namespaces: the state would keep a history for each for good.
func readOnly(types []meta.ResourceWithRD) state.FilteringRule {
	namespaces := map[string]string{}
	for _, t := range types {
		namespaces[t.ResourceDefinition().Type] = t.ResourceDefinition().DefaultNamespace
	}

	return func(_ context.Context, access state.Access) error {
		switch namespace, known := namespaces[access.ResourceType]; {
		case !access.Verb.Readonly():
			return status.Error(codes.PermissionDenied, "resources are read-only; change the config instead")
		case !known || namespace != access.ResourceNamespace:
			return status.Errorf(codes.InvalidArgument, "there is no type %.100q in the namespace %.100q", access.ResourceType, access.ResourceNamespace)
		default:
			return nil
		}
	}
}
