package plan

import (
	"strings"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// NodeMetadata is what the config asks of the Node. Labels and taints are read from the spec, so
// they are exactly those that a new Node would be born with.
func NodeMetadata(c *machineconfig.Config, spec k8s.KubeletSpecSpec) (k8s.NodeMetadataSpec, error) {
	metadata := k8s.NodeMetadataSpec{Labels: map[string]string{}, Annotations: c.Node.Annotations}

	for _, arg := range spec.Args {
		if labels, ok := strings.CutPrefix(arg, "--node-labels="); ok {
			for pair := range strings.SplitSeq(labels, ",") {
				if key, value, _ := strings.Cut(pair, "="); strings.TrimSpace(key) != "" {
					metadata.Labels[strings.TrimSpace(key)] = strings.TrimSpace(value)
				}
			}
		}
	}

	settings, err := kubelet.Effective(spec)
	if err != nil {
		return metadata, err
	}

	for _, taint := range settings.RegisterWithTaints {
		metadata.Taints = append(metadata.Taints, k8s.Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)})
	}

	return metadata.DeepCopy(), nil
}
