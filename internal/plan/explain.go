package plan

import (
	"strings"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Explain traces a kubelet setting back through the defaults and the patches.
func Explain(c *machineconfig.Config, inputs kubelet.Inputs, request *keelsonv1.ExplainRequest) (*keelsonv1.ExplainResponse, error) {
	// People paste the whole path from an error, or from their patch.
	key := request.GetKey()
	for prefix, start := range map[string]string{"machine.kubelet.extraConfig.": "", "machine.kubelet.extraArgs.": "--"} {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			key = start + rest
		}
	}

	explanation, err := kubelet.Explain(inputs, key)
	if err != nil {
		return nil, err
	}

	response := &keelsonv1.ExplainResponse{Key: explanation.Key}
	add := func(value k8s.Document, reason, field string, at machineconfig.Position) {
		if !request.GetShowSecrets() {
			value = machineconfig.MaskValue(value, strings.Split(explanation.Key, ".")...)
		}

		response.Sources = append(response.Sources, &keelsonv1.Source{
			Value: string(value), Reason: reason, Field: field, File: at.File, Line: uint32(at.Line), Column: uint32(at.Column),
		})
	}

	for _, source := range explanation.Sources {
		origins := c.Origins(source.Path...)
		if source.Path == nil || origins == nil {
			add(source.Value, source.Reason, "", machineconfig.Position{})

			continue
		}

		field := c.Locate(machineconfig.Problem{}, source.Path...).Field
		add(source.Value, source.Reason, field, origins[0].Position)

		for _, earlier := range origins[1:] {
			add(earlier.Value, "before a patch", field, earlier.Position)
		}
	}

	return response, nil
}
