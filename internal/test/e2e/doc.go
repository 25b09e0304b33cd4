// Package e2e tests the built binaries with the real kubelet, in a sandbox. The tests need root and
// the build tag e2e; `make e2e` runs them.
package e2e
