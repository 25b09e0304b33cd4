//go:build linux

package heap

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMemoryIsGivenBackOnceAfterEachBurst(t *testing.T) {
	for name, c := range map[string]struct {
		kibPerInterval []uint64
		ends, trims    []int
	}{
		"idle":              {slices.Repeat([]uint64{50}, 1000), nil, nil},
		"never quiet":       {[]uint64{9000, 9000, 300, 9000}, nil, nil},
		"two bursts":        {[]uint64{9000, 9000, 50, 50, 9000, 50}, []int{2, 5}, []int{2, 5}},
		"small ones add up": {[]uint64{1500, 50, 1500, 50, 50}, []int{1, 3}, []int{3}},
	} {
		var (
			work        bursts
			total       uint64
			ends, trims []int
		)

		for i, kib := range c.kibPerInterval {
			total += kib << 10

			ended, trim := work.observe(total)
			if ended {
				ends = append(ends, i)
			}

			if trim {
				trims = append(trims, i)
			}
		}

		assert.Equal(t, c.ends, ends, name)
		assert.Equal(t, c.trims, trims, name)
	}
}
