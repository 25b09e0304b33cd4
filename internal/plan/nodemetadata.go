package plan

import (
	"github.com/keelson-project/keelson/internal/base/flags"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// NodeMetadata returns the desired labels, annotations and taints of the Node. Labels and taints come from the spec, so
// they are the same as those that a new Node would register with.
func NodeMetadata(c *machineconfig.Config, spec k8s.KubeletSpecSpec) (k8s.NodeMetadataSpec, error) {
	metadata := k8s.NodeMetadataSpec{Labels: flags.Parse(spec.Args).NodeLabels(), Annotations: c.Node.Annotations}

	settings, err := kubelet.Effective(spec)
	if err != nil {
		return metadata, err
	}

	for _, taint := range settings.RegisterWithTaints {
		metadata.Taints = append(metadata.Taints, k8s.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)})
	}

	return metadata.DeepCopy(), nil
}
