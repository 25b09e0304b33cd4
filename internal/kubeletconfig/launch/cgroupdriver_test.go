package launch_test

import (
	"testing"

	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestWithRuntimeDriver(t *testing.T) {
	for _, c := range []struct{ version, gates, answer, want string }{
		{"1.31.0", "", "systemd", "systemd"},
		{"1.34.3", "", "", "cgroupfs"},
		{"1.30.9", "", "systemd", "cgroupfs"},
		{"", "", "systemd", "cgroupfs"},
		{"1.30.9", "KubeletCgroupDriverFromCRI=true", "systemd", "systemd"},
		{"1.33.0", "KubeletCgroupDriverFromCRI=false", "systemd", "cgroupfs"},
	} {
		spec := k8s.KubeletSpecSpec{Version: c.version, Args: []string{"--cgroup-driver=cgroupfs", "--feature-gates=" + c.gates}}
		l := ensure.Value(launch.New(spec, k8s.KubeletSecretsSpec{}, nil))
		actual := l.WithRuntimeDriver(c.answer)

		assert.Equal(t, []string{c.want, c.want}, []string{actual.Settings.CgroupDriver, actual.Flag("cgroup-driver")}, c)
		assert.Equal(t, "cgroupfs", l.Settings.CgroupDriver)
	}
}
