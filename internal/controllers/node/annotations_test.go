package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/keelson-project/keelson/resources/k8s"
)

func TestTooManyAnnotationsLeaveRoomForLabels(t *testing.T) {
	runJoined(t, func(t *testing.T, a *agent) {
		set := func(count int) {
			spec := k8s.NodeMetadataSpec{Labels: map[string]string{"count": fmt.Sprint(count)}, Annotations: map[string]string{"small": "1"}}
			for i := range count {
				spec.Annotations[fmt.Sprintf("a%03d", i)] = strings.Repeat("x", 1000)
			}

			a.Set(k8s.NewNodeMetadata(k8s.NodeMetadataID, spec))
			assert.NoError(t, validation.ValidateAnnotationsSize(a.object().Annotations))
			assert.Equal(t, fmt.Sprint(count), a.object().Labels["count"])
			assert.Subset(t, a.object().Annotations, map[string]string{"small": "1"})
			assert.Contains(t, a.object().Annotations, "external")
		}

		a.editNode(func(n *corev1.Node) { n.Annotations["external"] = strings.Repeat("x", 10_000) })

		set(245)
		assert.Contains(t, a.object().Annotations, "a244", "nothing is skipped while all fit")
		assert.Empty(t, a.warnings())

		set(300)
		assert.Contains(t, a.warnings(), "the largest are skipped (86, starting with a299)")
		assert.Equal(t, 1, a.requests()["PATCH nodes/a"]-1, "one write for each change")
	})
}
