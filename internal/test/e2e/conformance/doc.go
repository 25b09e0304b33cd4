// Package conformance holds the rules of pkg/kubelet against real kubelets. Its tests need
// the build tag e2e, and root.
package conformance
