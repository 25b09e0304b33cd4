package server

import (
	"testing"

	"github.com/stretchr/testify/assert"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestStatusShowsTheIdentityThatTheKubeletUses(t *testing.T) {
	for name, c := range map[string]struct {
		args      []string
		nodename  string
		addresses []string
	}{
		"no spec yet":        {nil, "chosen", nil},
		"normalized name":    {[]string{"--hostname-override= Worker-1 "}, "worker-1", nil},
		"the last flag wins": {[]string{"--hostname-override=a", "--hostname-override=b", "--node-ip=192.0.2.1", "--node-ip=192.0.2.2,::2"}, "b", []string{"192.0.2.2", "::2"}},
	} {
		response := &keelsonv1.StatusResponse{Nodename: "chosen"}
		setIdentity(response, k8s.KubeletSpecSpec{Args: c.args})

		assert.Equal(t, c.nodename, response.GetNodename(), name)
		assert.Equal(t, c.addresses, response.GetAddresses(), name)
	}
}
