package kubelet_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestEffectivePrefersFlagsThenFileThenDefaults(t *testing.T) {
	got, err := kubelet.Effective(k8s.KubeletSpecSpec{
		Version: "1.34.3",
		Config:  `{"maxPods":50,"podsPerCore":3,"featureGates":{"A":true,"B":true},"logging":{"format":"json"},"kubeReserved":{"cpu":"1"}}`,
		Args: []string{
			"--max-pods=60", "--feature-gates=B=false", "--v=3", "--vmodule=a=1", "--kube-reserved=memory=1Gi", "--sync-frequency=2m", "--eviction-hard=memory.available<5%",
			"--reserved-memory=0:memory=1Gi", "--register-with-taints=a=b:NoSchedule", "--manifest-url-header=A:b", "--cluster-dns=10.0.0.1,10.0.0.2", "--log-flush-frequency=1s",
		},
	})
	require.NoError(t, err)

	assert.EqualValues(t, 60, got.MaxPods)
	assert.EqualValues(t, 3, got.PodsPerCore)
	assert.EqualValues(t, 10248, *got.HealthzPort)
	assert.Equal(t, map[string]bool{"A": true, "B": false}, got.FeatureGates)
	assert.Equal(t, map[string]string{"memory": "1Gi"}, got.KubeReserved)
	assert.Equal(t, map[string]string{"memory.available": "5%"}, got.EvictionHard)
	assert.Equal(t, 2*time.Minute, got.SyncFrequency.Duration)
	assert.Equal(t, "json", got.Logging.Format)
	assert.EqualValues(t, 3, got.Logging.Verbosity)
	assert.Equal(t, "1Gi", got.ReservedMemory[0].Limits.Memory().String())
}
