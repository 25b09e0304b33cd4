package release

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/pkg/internal/shape"
)

func TestOf(t *testing.T) {
	for _, tc := range []struct {
		version, image string
		want           Release
	}{
		{"1.31.4", "kubelet:v1.26.0", Release{31, 4}},
		{"", "registry.example:5000/kubelet:v1.26.1-fat@sha256:abc", Release{26, 1}},
		{"v1.40", "", Release{40, 0}},
		{"v1.33.2+k3s1", "", Release{33, 2}},
		{"1.35.0-alpha.1", "", Release{35, 0}},
		{"", "kubelet:20240101", Release{Newest, 0}},
		{"", "", Release{Newest, 0}},
	} {
		assert.Equal(t, tc.want, Of(tc.version, tc.image))
	}
}

// The parser reports no errors, so this test is what catches a mistake in the tables.
func TestTablesAreWellFormed(t *testing.T) {
	for about, list := range spans() {
		assert.Contains(t, []Kind{Flag, Gate, Field, CPUOption, TopologyOption, "default", "choices", "advice", GateDependency}, about.kind)

		if about.kind == Field || about.kind == "default" || about.kind == "choices" && about.name != "sysctlGroups" {
			assert.NotNil(t, shape.Config().Field(about.name), "%v is not a field", about)
		}

		for i, s := range list {
			assert.True(t, Oldest <= s.first && s.first <= s.last && s.last <= Newest, "%v has a bad range", about)
			assert.True(t, i == 0 || list[i-1].last < s.first, "%v has ranges out of order", about)
			assert.True(t, about.kind != "default" || json.Valid([]byte(s.text)), "%v is not JSON", about)
		}
	}
}

func TestFactsAgreeWithBinaries(t *testing.T) {
	for _, b := range binaries() {
		for about := range spans() {
			if text, ok := b.lookup(about.kind, about.name); ok && (about.kind == Flag || about.kind == Gate) {
				read, has := b.facts[about]
				assert.True(t, has && read == text || !has && text == "absent", "%v in %s", about, b.Release)
			}
		}
	}
}

func TestNoFlagHasUnknownPresence(t *testing.T) {
	for minor := Oldest; minor <= Newest; minor++ {
		r := Release{Minor: minor}
		for _, name := range r.Names(Flag) {
			assert.Equal(t, Present, r.Find(Flag, name).Presence, "facts.txt should say whether %s has --%s", r, name)
		}
	}
}
