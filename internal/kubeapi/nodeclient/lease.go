package nodeclient

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

// LeaseRenewed reads when the kubelet last renewed its Lease. A node may not watch that.
func (c *Cluster) LeaseRenewed(ctx context.Context) (time.Time, error) {
	s := c.Snapshot()
	if s.client == nil {
		return time.Time{}, apiclient.ErrNoCredential
	}

	var lease struct{ Spec struct{ RenewTime time.Time } }

	request := s.client.generic.Get().AbsPath("/apis/coordination.k8s.io/v1/namespaces", corev1.NamespaceNodeLease, "leases", s.Name)
	if err := apiclient.Decode(apiclient.Do(ctx, request), &lease); err != nil {
		return time.Time{}, s.requestError(err)
	}

	return lease.Spec.RenewTime, nil
}
