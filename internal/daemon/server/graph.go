package server

import (
	"context"
	"maps"
	"slices"

	"github.com/cosi-project/runtime/pkg/controller"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func (n *nodeService) Graph(ctx context.Context, _ *keelsonv1.GraphRequest) (*keelsonv1.GraphResponse, error) {
	graph, err := n.Dependencies()
	if err != nil {
		return nil, err
	}

	// The apply loop is not a COSI controller, so it is missing from the runtime's graph.
	controllers := map[string]*keelsonv1.Controller{apply.Name: {
		Name: apply.Name, Inputs: []string{k8s.NodeStatusType, runtime.ServiceType}, Outputs: []string{config.MachineConfigType, config.RevisionType},
	}}

	for _, edge := range graph.Edges {
		if controllers[edge.ControllerName] == nil {
			controllers[edge.ControllerName] = &keelsonv1.Controller{Name: edge.ControllerName}
		}

		switch c := controllers[edge.ControllerName]; edge.EdgeType {
		case controller.EdgeOutputExclusive, controller.EdgeOutputShared:
			if edge.ResourceType != runtime.ControllerStatusType {
				c.Outputs = append(c.Outputs, edge.ResourceType)
			}
		case controller.EdgeInputDestroyReady, controller.EdgeInputQMappedDestroyReady: // its own outputs
		default:
			c.Inputs = append(c.Inputs, edge.ResourceType)
		}
	}

	response := &keelsonv1.GraphResponse{}

	for _, name := range slices.Sorted(maps.Keys(controllers)) {
		c, status := controllers[name], read(ctx, n.State, runtime.NewControllerStatus(name, runtime.ControllerStatusSpec{})).TypedSpec()
		c.State, c.Message = string(status.State), status.Message
		c.Inputs, c.Outputs = slices.Compact(slices.Sorted(slices.Values(c.Inputs))), slices.Sorted(slices.Values(c.Outputs))
		response.Controllers = append(response.Controllers, c)
	}

	return response, nil
}
