package machineconfig_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func TestAContainerWithNoNameOrImageIsOnlyAWarning(t *testing.T) {
	config, problems := load(`version: v1alpha1
machine:
  pods:
    - metadata: {name: a}
      spec:
        initContainers:
          - image: busybox
        containers:
          - {name: fine, image: busybox}
          - {name: main, image: " "}`)

	require.NoError(t, problems.Err())
	assert.Len(t, config.StaticPods, 1)
	assert.Equal(t, []string{
		"base:7:13: machine.pods[0].spec.initContainers[0]: the container has no name, so the kubelet ignores the whole pod; add its name",
		"base:10:13: machine.pods[0].spec.containers[1]: the container has no image, so the kubelet ignores the whole pod; add its image",
	}, problems.Lines(machineconfig.SeverityWarning))
}
