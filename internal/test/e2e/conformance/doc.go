// Package conformance compares the rules of pkg/kubelet with real kubelets. Its tests need
// the build tag e2e, and root.
package conformance
