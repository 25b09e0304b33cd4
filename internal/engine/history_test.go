package engine_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unsafe"
	"weak"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/cosi-project/runtime/pkg/state"
	"github.com/siderolabs/gen/xslices"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/engine"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/k8s"
)

// retained writes 300 versions of a text, and counts those that are still in memory.
func retained[R resource.Resource](t *testing.T, empty R, set func(R, string)) int {
	st := state.WrapCore(engine.NewState())

	var texts []weak.Pointer[byte]

	for i := range 300 {
		text := strings.Repeat(fmt.Sprint(i), 100)
		texts = append(texts, weak.Make(unsafe.StringData(text)))

		require.NoError(t, safe.StateModify(t.Context(), st, empty.DeepCopy().(R), func(r R) error { set(r, text); return nil }))
	}

	runtime.GC()
	defer runtime.KeepAlive(st)

	return len(xslices.Filter(texts, func(text weak.Pointer[byte]) bool { return text.Value() != nil }))
}

func TestFewOldVersionsStayInMemory(t *testing.T) {
	assert.Equal(t, 5, retained(t, config.NewMachineConfig(config.MachineConfigSpec{}), func(r *config.MachineConfig, text string) { r.TypedSpec().YAML = text }))
	assert.Equal(t, 5, retained(t, k8s.NewKubeletSpec(k8s.KubeletSpecSpec{}), func(r *k8s.KubeletSpec, text string) { r.TypedSpec().Config = k8s.Document(text) }))
	assert.Equal(t, 33, retained(t, k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{}), func(r *k8s.KubeletSecrets, text string) { r.TypedSpec().CA = text }))
}

func TestAWatcherSurvivesABurstOfAllPods(t *testing.T) {
	const pods = 250

	st, events := engine.NewState(), make(chan state.Event)
	require.NoError(t, st.WatchKind(t.Context(), k8s.NewPodStatus("", k8s.PodStatusSpec{}).Metadata(), events))

	for i := range pods {
		require.NoError(t, st.Create(t.Context(), k8s.NewPodStatus(fmt.Sprint(i), k8s.PodStatusSpec{})))
	}

	for range pods {
		require.Equal(t, state.Created, (<-events).Type)
	}
}
