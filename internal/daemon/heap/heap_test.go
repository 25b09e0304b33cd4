package heap

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMemoryIsGivenBackOnceAfterEachBurst(t *testing.T) {
	for name, c := range map[string]struct {
		kibPerInterval []uint64
		trimsAfter     []int
	}{
		"idle":              {slices.Repeat([]uint64{50}, 1000), nil},
		"never quiet":       {[]uint64{9000, 9000, 300, 9000}, nil},
		"two bursts":        {[]uint64{9000, 9000, 50, 50, 9000, 50}, []int{2, 5}},
		"small ones add up": {[]uint64{1500, 50, 1500, 50, 50}, []int{3}},
	} {
		var (
			work  bursts
			total uint64
			trims []int
		)

		for i, kib := range c.kibPerInterval {
			if total += kib << 10; work.ended(total) {
				trims = append(trims, i)
			}
		}

		assert.Equal(t, c.trimsAfter, trims, name)
	}
}
