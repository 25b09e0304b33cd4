package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// idsPerPod is the default and the smallest number of host IDs that a pod's user namespace gets.
const idsPerPod = 1 << 16

// idRange is an entry of /etc/subuid or /etc/subgid.
type idRange struct{ first, count uint64 }

// checkSubordinateIDs applies only if the host has a user named kubelet. The kubelet then asks getsubids
// for that user's IDs at every start, and exits if it cannot use the answer, even if no pod has a user namespace.
func checkSubordinateIDs(c *checker) findings {
	const gate = "UserNamespacesSupport"

	minor := kubeletMinor(c.Spec)
	if on, set := c.Settings.FeatureGates[gate]; set && !on || !set && minor < 33 || minor < 30 {
		return ok("the kubelet is not known to use subordinate IDs")
	}

	passwd, err := c.host.read("/etc/passwd")
	if err != nil && !isNotExist(err) {
		return unreadableHost(err)
	}

	user := regexp.MustCompile(`(?m)^kubelet:[^:]*:(\d+):`).FindStringSubmatch(passwd)
	sources, _ := c.host.read("/etc/nsswitch.conf")

	switch source := regexp.MustCompile(`(?m)^subid:\s*(\S+)`).FindStringSubmatch(sources); {
	case user == nil:
		return ok("there is no user named kubelet, so pods' user namespaces use the default IDs")
	case !slices.ContainsFunc([]string{"/usr/bin/getsubids", "/usr/local/bin/getsubids", "/bin/getsubids"}, c.host.exists):
		return warning("the user kubelet exists but getsubids does not, so the kubelet ignores its subordinate IDs or exits, depending on its version").
			fix("install getsubids, which is in the package uidmap or shadow-utils-subid")
	case source != nil && source[1] != "files":
		return skipped("subordinate IDs come from %s", source[1])
	default:
		return checkIDRanges(c, user[1])
	}
}

func checkIDRanges(c *checker, uid string) findings {
	key, pods := c.Key("max-pods", "maxPods"), uint64(max(c.Settings.MaxPods, 0))
	remedy := fmt.Sprintf("give it one line such as kubelet:%d:%d in both /etc/subuid and /etc/subgid", idsPerPod, pods*idsPerPod)

	var ranges [2][]idRange

	for i, name := range []string{"/etc/subuid", "/etc/subgid"} {
		text, err := c.host.read(name)
		if err != nil && !isNotExist(err) {
			return unreadable(key, err, "make it readable")
		}

		ranges[i] = rangesOf(text, "kubelet", uid)
	}

	if len(ranges[0]) != 1 || !slices.Equal(ranges[0], ranges[1]) {
		return blocking(key, "the user kubelet needs exactly one range of subordinate IDs, the same for users and groups, or the kubelet exits").fix("%s", remedy)
	}

	switch r := ranges[0][0]; {
	case r.first == 0 || r.first%idsPerPod != 0 || r.count%idsPerPod != 0:
		return blocking(key, "the start and size of the user kubelet's subordinate IDs must be positive multiples of %d, or the kubelet exits", idsPerPod).fix("%s", remedy)
	case r.count/idsPerPod < pods:
		return blocking(key, "maxPods is %d, but the user kubelet has subordinate IDs for only %d, so the kubelet exits", pods, r.count/idsPerPod).
			fix("lower maxPods, or %s", remedy)
	default:
		return ok("the user kubelet has subordinate IDs for %d pods", r.count/idsPerPod)
	}
}

// rangesOf returns the ranges of a user, who may be listed by name or by number.
func rangesOf(file string, user ...string) (ranges []idRange) {
	for line := range strings.Lines(file) {
		var r idRange

		owner, numbers, _ := strings.Cut(line, ":")
		if _, err := fmt.Sscanf(numbers, "%d:%d", &r.first, &r.count); err == nil && slices.Contains(user, owner) {
			ranges = append(ranges, r)
		}
	}

	return ranges
}
