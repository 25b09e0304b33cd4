//go:build linux && e2e && vm

package e2e_test

import "testing"

func TestTheStatusNamesAWrongClock(t *testing.T) {
	testFaults(t, 0, func(f nodeFault) bool { return f.needs == ownKernel })
}
