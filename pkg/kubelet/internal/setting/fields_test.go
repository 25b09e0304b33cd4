package setting

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
)

func TestFlagsAndTheirFieldsExist(t *testing.T) {
	for flag, field := range fields() {
		_, _, known := release.Lifetime(release.Flag, flag)
		assert.True(t, known, flag)
		assert.NotNil(t, shape.Config().Field(field), field)
	}
}

func TestEveryFlagHasASyntax(t *testing.T) {
	for minor := release.Oldest; minor <= release.Newest; minor++ {
		r := release.Release{Minor: minor}
		for _, name := range r.Names(release.Flag) {
			_, byName := syntaxes()["--"+name]
			_, byType := syntaxes()[r.Find(release.Flag, name).Text]
			assert.True(t, byName || byType || name == "version", "--%s in %s", name, r)
		}
	}
}

func TestFieldOf(t *testing.T) {
	for flag, field := range map[string]string{
		"max-pods": "maxPods", "fail-cgroupv1": "failCgroupV1", "iptables-drop-bit": "iptablesDropBit", "v": "logging.verbosity",
		"node-ip": "", "shutdown-grace-period": "", "kind": "",
	} {
		assert.Equal(t, field, FieldOf(flag), flag)
	}

	assert.Equal(t, "max-pods", FlagOf("maxPods"))
	assert.Len(t, flags(), len(fields()), "two flags set the same field")
}
