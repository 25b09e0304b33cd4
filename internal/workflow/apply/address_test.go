package apply_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/pkg/kubelet"
)

func TestAnUnattendedChangeWaitsForTheNodesAddress(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.do(func() { n.obstacles = kubelet.Findings{{Code: "host-node-ip", Message: "it is on no interface"}} })
		n.write("patches/a.yaml", maxPods(2))
		n.restart()
		assert.Equal(t, "active preparing", n.history())

		n.do(func() { n.obstacles = nil })
		n.Advance(2 * time.Minute)
		assert.Equal(t, "superseded active", n.history())
	})
}
