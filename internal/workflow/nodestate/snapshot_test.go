package nodestate_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/controllers/kubelet"
	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func TestUntilSeesEachPartOfASnapshotWithoutDelay(t *testing.T) {
	changed := func(s nodestate.Snapshot) bool {
		return s.Service.PID != 0 || s.Node.Ready || s.Supervisor.Revision != 0
	}

	for _, created := range []resource.Resource{
		runtime.NewService(runtime.KubeletServiceID, runtime.ServiceSpec{PID: 1}),
		k8s.NewNodeStatus(k8s.NodeStatusSpec{Ready: true}),
		runtime.NewControllerStatus(kubelet.ControllerName, runtime.ControllerStatusSpec{Revision: 1}),
	} {
		synctest.Test(t, func(t *testing.T) {
			st := state.WrapCore(engine.NewState())
			assert.False(t, nodestate.Until(t.Context(), st, time.Second, changed))

			began := time.Now()

			time.AfterFunc(time.Millisecond, func() { assert.NoError(t, st.Create(t.Context(), created)) })
			assert.True(t, nodestate.Until(t.Context(), st, time.Second, changed))
			assert.Equal(t, time.Millisecond, time.Since(began), created.Metadata().ID())
		})
	}
}
