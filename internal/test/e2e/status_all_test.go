//go:build linux && e2e && faults

package e2e_test

import "testing"

func TestTheStatusNamesEveryFault(t *testing.T) {
	testFaults(t, 4, func(f nodeFault) bool { return f.needs != ownKernel })
}
