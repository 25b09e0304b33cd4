package apiclient

import "time"

// Lease is the part of a node's Lease that shows whether its kubelet is alive.
type Lease struct {
	Spec struct{ RenewTime time.Time }
}

// LeasePath returns the API path of a node's Lease.
func LeasePath(node string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/" + node
}
