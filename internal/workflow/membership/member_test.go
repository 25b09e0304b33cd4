package membership

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestAJoinsPatchesKeepTheirOrder(t *testing.T) {
	for _, count := range []int{1, 12, 999} {
		names := []string{clusterPatch}

		for i := range count {
			name := joinPatchName(i, count, []string{"z.json", "<patch 2>", "../a.yaml", ""}[i%4])
			names = append(names, name)

			assert.True(t, isJoinPatch(name), name)
			assert.NotContains(t, name, "/")
		}

		assert.True(t, slices.IsSorted(append(names, "labels.yaml")), count)
	}

	assert.Equal(t, "01-join-rack.yaml", joinPatchName(0, 1, "rack.yml"))
	assert.False(t, isJoinPatch("10-joined.yaml"))
}

func TestTheImageHasTheServersVersion(t *testing.T) {
	for version, tag := range map[string]string{"v1.34.3": "v1.34.3", "v1.34.3+k3s1": "v1.34.3", "v1.33.4-eks-1a": "v1.33.4", "v1.35.0-rc.1": "v1.35.0-rc.1"} {
		image, _ := imageFor(version)
		assert.Equal(t, "ghcr.io/siderolabs/kubelet:"+tag, image)
	}

	_, err := imageFor("main")
	assert.ErrorContains(t, err, "names no image")
}

func TestANodeFromAnEarlierLifeIsNotRegistered(t *testing.T) {
	started := time.Unix(1000, 5e8)
	sight := func(heartbeat int64) nodestate.Snapshot {
		return nodestate.Snapshot{
			Service: runtime.ServiceSpec{Healthy: true, Started: started},
			Node:    k8s.NodeStatusSpec{UID: "a", Ready: true, Conditions: []k8s.NodeCondition{{Type: "Ready", Status: "True", Heartbeat: time.Unix(heartbeat, 0)}}},
		}
	}

	assert.False(t, hasRegistered(sight(999)))
	assert.True(t, hasRegistered(sight(1000)))
}
