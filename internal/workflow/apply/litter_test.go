package apply_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// An agent that dies while it pins a kubelet leaves a part of it, which no revision names.
func TestAStartRemovesTheKubeletsThatNoRevisionUses(t *testing.T) {
	started(t, func(t *testing.T, n *node) {
		n.do(func() { n.kept = nil })
		n.restart()
		n.do(func() { assert.NotEmpty(t, n.kept) })
	})
}
