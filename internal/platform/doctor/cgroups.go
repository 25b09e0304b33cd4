package doctor

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

const cgroupMount = "/sys/fs/cgroup"

type cgroupFacts struct {
	v2          bool
	controllers []string
	missing     []missingCgroup
}

// namedCgroup is one that a setting names, and that the kubelet does not make.
type namedCgroup struct {
	key []string
	dir string
}

type missingCgroup struct {
	namedCgroup

	places []string
}

func (e *exam) cgroups() verdict {
	list, err := e.read(cgroupMount + "/cgroup.controllers")
	if err != nil && !absent(err) {
		return unknown(err)
	}

	facts := cgroupFacts{v2: err == nil, controllers: strings.Fields(list)}
	hierarchies := []string{""}

	if !facts.v2 {
		// These are the hierarchies in which the kubelet looks for a cgroup.
		hierarchies = slices.DeleteFunc([]string{"cpu", "cpuacct", "cpuset", "hugetlb", "memory", "pids", "systemd"},
			func(name string) bool { return !e.exists(path.Join(cgroupMount, name, "tasks")) })
		facts.controllers = hierarchies
	}

	for _, cgroup := range e.namedCgroups() {
		var places []string

		for _, hierarchy := range hierarchies {
			if dir := path.Join(cgroupMount, hierarchy, cgroup.dir); absent(e.stat(dir).err) {
				places = append(places, dir)
			}
		}

		if places != nil {
			facts.missing = append(facts.missing, missingCgroup{cgroup, places})
		}
	}

	return judgeCgroups(e.subject, facts)
}

// namedCgroups spells the names as the kubelet does. For systemd it reads the root as a path, but
// a reserved cgroup as the name of a slice, and makes slices of both.
func (s *subject) namedCgroups() []namedCgroup {
	var cgroups []namedCgroup

	add := func(key []string, name string, parts []string) {
		if name = path.Join("/", name); name == "/" || !isTrue(s.settings.CgroupsPerQOS) {
			return
		} else if s.settings.CgroupDriver == "systemd" {
			name = slicePath(parts)
		}

		cgroups = append(cgroups, namedCgroup{key, name})
	}

	root := s.settings.CgroupRoot
	add(hostConfig("cgroupRoot"), root, strings.Split(strings.Trim(path.Clean(root), "/"), "/"))

	for _, reserved := range []struct{ owner, name string }{{"kube", s.settings.KubeReservedCgroup}, {"system", s.settings.SystemReservedCgroup}} {
		if slices.ContainsFunc(s.settings.EnforceNodeAllocatable, func(what string) bool { return strings.HasPrefix(what, reserved.owner+"-reserved") }) {
			add(s.launch.Key(reserved.owner+"-reserved-cgroup", reserved.owner+"ReservedCgroup"), reserved.name,
				strings.Split(strings.TrimSuffix(path.Base(reserved.name), ".slice"), "-"))
		}
	}

	return cgroups
}

// slicePath turns a, b into /a.slice/a-b.slice.
func slicePath(parts []string) string {
	var dir, name string

	for _, part := range parts {
		name += strings.ReplaceAll(part, "-", "_")
		dir += "/" + name + ".slice"
		name += "-"
	}

	return dir
}

const moveToV2 = "boot with systemd.unified_cgroup_hierarchy=1 to move to cgroup v2"

func judgeCgroups(s *subject, facts cgroupFacts) verdict {
	var v verdict

	version, needed := "v2", []string{"cpu", "cpuset", "memory"}
	if !facts.v2 {
		version, needed, v = "v1", append(needed, "cpuacct"), judgeV1(s)
	}

	if lacking := slices.DeleteFunc(needed, func(name string) bool { return slices.Contains(facts.controllers, name) }); len(lacking) > 0 {
		v = append(v, failed("cgroup %s lacks the controllers %s", version, strings.Join(lacking, ", ")).
			fix("turn them on at boot (cgroup_enable=), or delegate them to this container")...)
	}

	for _, cgroup := range facts.missing {
		v = append(v, obstacle(cgroup.key, "the cgroup %s does not exist, and the kubelet does not make it", cgroup.dir).
			fix("make %s at every boot, or change %s", strings.Join(cgroup.places, " "), cgroup.key[len(cgroup.key)-1])...)
	}

	return v.orOK("cgroup %s, with the controllers that the kubelet needs", version)
}

func judgeV1(s *subject) verdict {
	const waysOut = moveToV2 + ", or set failCgroupV1 to false in machine.kubelet.extraConfig"

	var v verdict

	switch {
	case !isTrue(s.settings.FailCgroupV1):
	case s.launch.HasFlag("fail-cgroupv1") || s.written.FailCgroupV1 != nil:
		v = obstacle(s.launch.Key("fail-cgroupv1", "failCgroupV1"), "the host has cgroup v1, and failCgroupV1 stops the kubelet at that").
			fix(moveToV2 + ", or set failCgroupV1 to false")
	case s.minor() == 0:
		v = warning("the host has cgroup v1, which a kubelet from 1.35 on refuses").fix(waysOut)
	default:
		v = obstacle(s.launch.Key("", "failCgroupV1"), "the host has cgroup v1, which kubelet 1.%d refuses", s.minor()).fix(waysOut)
	}

	gateOn, gateSet := s.settings.FeatureGates["NodeSwap"]
	if s.settings.MemorySwap.SwapBehavior == "LimitedSwap" && cmp.Or(s.minor(), 30) >= 30 && (gateOn || !gateSet) {
		v = append(v, obstacle(s.launch.Key("", "memorySwap", "swapBehavior"), "LimitedSwap needs cgroup v2, and the host has v1").
			fix(moveToV2+", or use NoSwap")...)
	}

	return v
}

func judgeDriver(s *subject, r runtimeFacts, hasSystemd bool) verdict {
	if v := r.silence(); v != nil {
		return v
	}

	// With none given, the agent is about to take the runtime's.
	driver := cmp.Or(s.launch.Flag("cgroup-driver"), s.written.CgroupDriver, r.CgroupDriver)

	switch {
	case r.CgroupDriver != "" && driver != r.CgroupDriver:
		return obstacle(s.launch.Key("cgroup-driver", "cgroupDriver"), "the kubelet's cgroup driver is %s, but the runtime's is %s", driver, r.CgroupDriver).
			fix("leave cgroupDriver unset, and keelsond takes the runtime's when it starts; or change SystemdCgroup in containerd's config")
	case driver == "systemd" && !hasSystemd:
		return failed("the cgroup driver is systemd, but systemd does not run this host").
			fix("set SystemdCgroup to false in containerd's config, and leave cgroupDriver unset")
	case r.CgroupDriver == "":
		return skipped("the runtime does not tell its cgroup driver").fix("make sure that it is %s", s.settings.CgroupDriver)
	default:
		return ok("the kubelet and the runtime both use %s", driver)
	}
}
