package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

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
