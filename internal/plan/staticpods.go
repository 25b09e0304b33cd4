package plan

import (
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// StaticPods returns the manifests of machine.pods by StaticPod ID, as a Launch holds them.
func StaticPods(c *machineconfig.Config) map[string]k8s.Document {
	pods := map[string]k8s.Document{}
	for _, pod := range c.StaticPods {
		pods[pod.Namespace+"_"+pod.Name] = pod.Manifest
	}

	return pods
}
