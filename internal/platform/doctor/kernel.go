package doctor

import (
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/sysctl"
)

// mismatch is a tunable whose value is not the wanted one.
type mismatch struct {
	sysctl.Tunable

	current  string
	writable bool
}

// mismatches returns the tunables that have another value than is wanted.
func (m machine) mismatches(wanted []sysctl.Tunable) ([]mismatch, error) {
	var found []mismatch

	for _, t := range wanted {
		if current, err := m.read(t.Path()); err != nil {
			return nil, err
		} else if current != t.Value {
			found = append(found, mismatch{t, current, m.writable(t.Path())})
		}
	}

	return found, nil
}

// describe returns how the tunables are, and the arguments of sysctl that put them right.
func describe(sysctls []mismatch) (state, settings string) {
	var states, wanted []string

	for _, s := range sysctls {
		states = append(states, s.Name+" is "+s.current+", not "+s.Value)
		wanted = append(wanted, s.Name+"="+s.Value)
	}

	return strings.Join(states, "; "), strings.Join(wanted, " ")
}

func (e *exam) tunables() verdict {
	wrong, err := e.mismatches(sysctl.All())
	if err != nil {
		return unknown(err)
	}

	return judgeTunables(e.subject, wrong, os.Geteuid() == 0)
}

func judgeTunables(s *subject, wrong []mismatch, root bool) verdict {
	state, settings := describe(wrong)
	stuck := slices.ContainsFunc(wrong, func(s mismatch) bool { return !s.writable })

	switch {
	case len(wrong) == 0:
		return ok("all are as the kubelet wants them")
	case !stuck:
		return ok("these are put right when the kubelet starts: %s", state)
	case !root:
		return skipped("only root can tell whether these can be put right: %s", state).fix(asRoot)
	case !s.settings.ProtectKernelDefaults && s.settings.FeatureGates["KubeletInUserNamespace"]:
		return warning("the kubelet gets by only in a user namespace: %s", state).fix("run `sysctl -w %s` outside this container", settings)
	default:
		return failed("the kernel does not let all of these be put right from here: %s", state).
			fix("run `sysctl -w %s` where /proc/sys is writable, such as outside this container", settings)
	}
}

// forwardingFor goes by the node's addresses, whose families the pods have too.
func forwardingFor(addresses []netip.Addr) []sysctl.Tunable {
	var wanted []sysctl.Tunable

	if len(addresses) == 0 || slices.ContainsFunc(addresses, netip.Addr.Is4) {
		wanted = append(wanted, sysctl.Tunable{Name: "net.ipv4.ip_forward", Value: "1"})
	}

	if slices.ContainsFunc(addresses, netip.Addr.Is6) {
		wanted = append(wanted, sysctl.Tunable{Name: "net.ipv6.conf.all.forwarding", Value: "1"})
	}

	return wanted
}

func (e *exam) forwarding() verdict {
	wrong, err := e.mismatches(forwardingFor(e.launch.NodeIPs()))
	if err != nil {
		return unknown(err)
	}

	return judgeForwarding(wrong)
}

func judgeForwarding(wrong []mismatch) verdict {
	// Any value but 0 turns it on.
	if off := slices.DeleteFunc(wrong, func(s mismatch) bool { return s.current != "0" }); len(off) > 0 {
		state, settings := describe(off)

		return failed("pods cannot reach other hosts: %s", state).fix("run `sysctl -w %s`, and keep that in a file in /etc/sysctl.d", settings)
	}

	return ok("the kernel forwards packets")
}

func (e *exam) swap() verdict {
	// A kernel that was built without swap has no such file.
	table, err := e.read("/proc/swaps")
	if err != nil && !absent(err) {
		return unknown(err)
	}

	return judgeSwap(e.subject, table)
}

func judgeSwap(s *subject, table string) verdict {
	var devices []string

	_, rows, _ := strings.Cut(table, "\n")
	for row := range strings.Lines(rows) {
		if words := strings.Fields(row); len(words) > 0 {
			devices = append(devices, words[0])
		}
	}

	switch list := strings.Join(devices, " "); {
	case list == "":
		return ok("swap is off")
	case isTrue(s.settings.FailSwapOn):
		return obstacle(s.launch.Key("fail-swap-on", "failSwapOn"), "swap is on at %s, and failSwapOn stops the kubelet at that", list).
			fix("set failSwapOn to false, or run `swapoff %s` and take it out of /etc/fstab", list)
	default:
		return ok("swap is on at %s, which failSwapOn: false allows", list)
	}
}
