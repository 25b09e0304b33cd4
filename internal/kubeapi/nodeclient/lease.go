package nodeclient

import (
	"context"
	"time"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

// LeaseRenewed reads when the kubelet last renewed its Lease. A node may not watch that.
func (c *Cluster) LeaseRenewed(ctx context.Context) (time.Time, error) {
	s := c.Snapshot()
	if s.client == nil {
		return time.Time{}, apiclient.ErrNoCredential
	}

	var lease apiclient.Lease

	request := s.client.generic.Get().AbsPath(apiclient.LeasePath(s.Name))
	if err := apiclient.Decode(apiclient.Do(ctx, request), &lease); err != nil {
		return time.Time{}, s.requestError(err)
	}

	return lease.Spec.RenewTime, nil
}
