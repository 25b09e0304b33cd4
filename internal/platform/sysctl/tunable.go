// Package sysctl lists the kernel settings that the kubelet wants, for the service layer that sets
// them and the checks that read them.
package sysctl

import "strings"

// Tunable is a sysctl and the exact value that the kubelet wants.
type Tunable struct{ Name, Value string }

// All lists those that the kubelet sets, or under protectKernelDefaults insists on.
func All() []Tunable {
	return []Tunable{
		{"vm.overcommit_memory", "1"},
		{"vm.panic_on_oom", "0"},
		{"kernel.panic", "10"},
		{"kernel.panic_on_oops", "1"},
		{"kernel.keys.root_maxkeys", "1000000"},
		{"kernel.keys.root_maxbytes", "25000000"},
	}
}

// Path is the tunable's file.
func (t Tunable) Path() string { return "/proc/sys/" + strings.ReplaceAll(t.Name, ".", "/") }
