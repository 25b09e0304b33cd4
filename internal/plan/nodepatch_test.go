package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func side(t *testing.T, patches ...string) plan.Side {
	layers := []machineconfig.Layer{{Name: "base", Data: []byte("{machine: {nodeAnnotations: {a: b}}, cluster: {token: abcdef.0123456789abcdef}}")}}
	for _, patch := range patches {
		layers = append(layers, machineconfig.Layer{Name: "patch", Data: []byte(patch)})
	}

	s, ok := plan.SideOf(layers, plan.Facts{})
	require.True(t, ok, patches)

	return s
}

func kubeletPatch(settings string) string { return "machine: {kubelet: {" + settings + "}}" }

func TestCheckNodePatch(t *testing.T) {
	const copyToken = `[{"op": "copy", "from": "/cluster/token", "path": "/machine/nodeAnnotations/a"}]`

	for patch, want := range map[string]string{
		kubeletPatch("extraConfig: {maxPods: 50}"):                            "",
		"machine: {nodeLabels: {other: a}}":                                   "",
		"[{op: replace, path: /machine/nodeAnnotations/a, value: c}]":         "",
		"{apiVersion: keelson.dev/v1alpha1, kind: HostConfig, probation: 1s}": "HostConfig",
		"cluster: {network: {dnsDomain: a}}":                                  "the settings under cluster",
		kubeletPatch("extraMounts: [{source: /a, destination: /a}]"):          "mounts",
		kubeletPatch("extraConfig: {staticPodURLHeader: {A: [b]}}"):           "static pods",
		"machine: {network: {hostname: a}}":                                   "the node's name or registration;",
		kubeletPatch("extraArgs: {root-dir: /a}"):                             "--root-dir",
		"machine: {nodeLabels: {pool: a}}":                                    "the label pool",
		kubeletPatch("extraArgs: {node-labels: pool=a}"):                      "the label pool",
		kubeletPatch("extraArgs: {node-labels: [pool=a, other=b]}"):           "the label pool",
		copyToken:                      "copy, move and test",
		"%YAML 1.2\n---\n" + copyToken: "copy, move and test",
		"#\n\ufeff" + copyToken:        "copy, move and test",
		`[{"op": "copy", "from": "\/cluster\/token", "path": "/machine/nodeAnnotations/a"}]`: "copy, move and test",
	} {
		err := plan.CheckNodePatch(machineconfig.Layer{Name: "patch", Data: []byte(patch)}, side(t), side(t, patch), []string{"pool"})
		if want == "" {
			assert.NoError(t, err, patch)
		} else {
			assert.ErrorContains(t, err, want, patch)
		}
	}
}

func TestOverridden(t *testing.T) {
	patch := kubeletPatch("extraConfig: {maxPods: 50, allowedUnsafeSysctls: [net.a]}, extraArgs: {node-labels: pool=a}")

	for later, want := range map[string][]string{
		kubeletPatch("extraConfig: {allowedUnsafeSysctls: [net.b]}"): {},
		kubeletPatch("extraArgs: {node-labels: [pool=a, other=b]}"):  {},
		kubeletPatch("extraConfig: {maxPods: 60}"):                   {"maxPods"},
		kubeletPatch("extraArgs: {max-pods: 60}"):                    {"maxPods"},
		kubeletPatch("extraArgs: {node-labels: pool=b}"):             {"label pool"},
	} {
		assert.Equal(t, want, plan.Overridden(side(t), side(t, patch), side(t, patch, later)), later)
	}
}

func TestNodeMetadataMergesRepeatedLabelFlags(t *testing.T) {
	s := side(t, kubeletPatch(`extraArgs: {node-labels: ["a=1, b", "c=3"]}`))

	metadata, err := plan.NodeMetadata(s.Config, s.Spec)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "1", "b": "", "c": "3"}, metadata.Labels)
}
