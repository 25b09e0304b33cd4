//go:build linux

package provision

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAGivenKubeletChoosesTheRelease(t *testing.T) {
	p, _ := newMachine(t, http.NotFound)
	addScript(t, p, "bin/kubelet", "echo Kubernetes v1.40.0")
	given := addScript(t, p, "build/kubelet-new", "echo Kubernetes v1.40.0-rc.1")
	beside := addScript(t, p, "build/kubeadm", "echo v1.40.0-rc.1")
	require.NoError(t, p.useKubelet(t.Context(), given))

	paths, err := p.programs(t.Context(), p.version, func(found string) bool { return found == "1.40.0" }, kubelet, kubeadm)
	require.NoError(t, err)
	assert.Equal(t, read(t, given), read(t, paths[kubelet]))
	assert.Equal(t, beside, paths[kubeadm])
	assert.Equal(t, "1.39.0", Binaries{Version: p.version}.PreviousVersion())

	for _, path := range []string{p.root + "/absent", addScript(t, p, "build/other", "echo hello")} {
		assert.ErrorContains(t, p.useKubelet(t.Context(), path), path+" is not")
	}
}
