package spell_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/pkg/internal/spell"
)

func TestClosest(t *testing.T) {
	known := []string{"image", "extraConfig", "extraArgs", "maxPods", "vip"}

	for word, want := range map[string]string{
		"extraConfg": "extraConfig", "MAXPODS": "maxPods", "imgae": "image", "extra_args": "extraArgs",
		"max-pods": "maxPods", "mtu": "", "colour": "", "": "",
	} {
		got, ok := spell.Closest(word, known)
		assert.Equal(t, want, got, word)
		assert.Equal(t, want != "", ok, word)
	}
}
