package pipeline_test

import (
	"testing"
	"testing/synctest"

	kit "github.com/keelson-project/keelson/pkg/controllertest"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestTheNodeMetadataWaitsForAConfig(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kit.AssertAbsent[*k8s.NodeMetadata](kit.Start(t, kit.NodeMetadataController()), k8s.NodeMetadataID)
	})
}

func TestTheNodeMetadataMatchesWhatTheKubeletRegisters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := kit.StartPipeline(t, kit.Facts{})
		p.SetConfig(`
machine:
  nodeLabels: {rack: a, zone: z, empty: "", node-role.kubernetes.io/db: ""}
  nodeAnnotations: {note: "a, b=c"}
  nodeTaints: {pool: "batch:NoSchedule"}
  kubelet: {extraArgs: {node-labels: "rack=b, flag=1", register-with-taints: "own:NoExecute"}}`)
		kit.AssertSpec(p.Runtime, k8s.NewNodeMetadata(k8s.NodeMetadataID, k8s.NodeMetadataSpec{
			Labels:      map[string]string{"rack": "b", "zone": "z", "empty": "", "flag": "1"},
			Annotations: map[string]string{"note": "a, b=c"},
			Taints:      []k8s.Taint{{Key: "own", Effect: "NoExecute"}, {Key: "pool", Value: "batch", Effect: "NoSchedule"}},
		}))

		p.SetConfig("machine: {kubelet: {extraArgs: {node-labels: [a=1, b=2]}}}")
		kit.AssertSpec(p.Runtime, k8s.NewNodeMetadata(k8s.NodeMetadataID, k8s.NodeMetadataSpec{Labels: map[string]string{"a": "1", "b": "2"}}))
	})
}
