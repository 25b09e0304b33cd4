package sweep_test

import (
	"math"
	"regexp"
	"strings"
)

// object is a YAML mapping.
type object = map[string]any

const (
	plantedDir  = "/srv/planted"
	plantedFile = plantedDir + "/data.txt"
	// spareAddress is in the sandbox's network, and no host has it.
	spareAddress = "198.51.100.250"
)

// plantedFiles are files of other programs, which no change may touch.
func plantedFiles() []string {
	return []string{plantedFile, plantedDir + "/more/data.txt", "/var/log/planted.log"}
}

// edgeValues returns the values to try for a field or flag. Every address among them is on loopback or
// in the sandbox's network.
func edgeValues(name, typeName string) []any {
	if typeName == "bool" {
		return list(true, false)
	}

	// Without case and dashes, most flags have the name of their field.
	plain := strings.ToLower(strings.ReplaceAll(name, "-", ""))

	for _, rule := range append(limitedValues(), namedValues(name)...) {
		if regexp.MustCompile(rule.names).MatchString(plain) {
			return rule.values
		}
	}

	switch typeName {
	case "int32", "uint32":
		return list(0, 1, -1, 10, 1000, math.MaxInt32)
	case "int", "int64":
		return list(0, 1, -1, 10, 65536, int64(math.MaxInt64))
	case "float64":
		return list(0, 1, -1, 0.001, 0.9)
	case "duration":
		return list("0s", "1ns", "-1s", "100ms", "2s", "1h", "2000000h")
	case "slice":
		return lists("x")
	case "map":
		return list(object{}, object{"x": "y"})
	default:
		return list("", "x")
	}
}

type valueRule struct {
	// names is a regular expression. The first rule that matches applies.
	names  string
	values []any
}

// limitedValues leaves out what would affect the machine, whose kernel, memory and disk a host shares.
func limitedValues() []valueRule {
	return []valueRule{
		// Sysctls outside net.* are not all namespaced.
		{`^defaultpodsysctls$`, list(object{}, object{"net.ipv4.ip_local_port_range": "1024 1025"}, object{"net.x": "1"})},
		{`^allowedunsafesysctls$`, lists("net.*", "net.core.somaxconn", "x")},
		// The kubelet allocates a goroutine or buffer of this size at once.
		{`^containerlogmaxworkers$`, list(0, 1, -1, 100)},
		{`infobuffersize$`, list("0", "1", "-1", "1Mi")},
		// cAdvisor keeps each sample in memory, so sampling without pause would fill it.
		{`housekeepinginterval$`, list("100ms", "2s", "1h", "2000000h")},
		// Higher levels log whole requests, which would fill the disk.
		{`^v$|verbosity$`, list(0, 1, -1, 5)},
	}
}

// namedValues has the values that a setting's type does not reveal.
func namedValues(name string) []valueRule {
	return []valueRule{
		{`address$|^nodeip$`, list("127.0.0.1", "127.0.0.2", "::1", spareAddress, "")},
		{`^clusterdns$`, lists("127.0.0.1", spareAddress)},
		{`^podcidr$`, list("", "10.244.250.0/24", "198.51.100.0/24", "127.0.0.0/8")},
		{`^(tracing.endpoint|storagedriverhost)$`, list("", "127.0.0.1:1", spareAddress+":4317")},
		{`endpoint$|^containerd$`, list("", "unix:///run/missing.sock", "unix://"+plantedFile, "/run/containerd/containerd.sock")},
		{`url$`, list("", "http://127.0.0.1:1/pods", "http://127.0.0.1:10248/healthz", "http://"+spareAddress+"/pods")},
		{`^staticpodurlheader$`, list(object{}, object{"X-Sweep": list("1")})},
		{`^manifesturlheader$`, list("X-Sweep:1", "x")},
		{`^(healthz|readonly)?port$`, list(0, 1, -1, 10248, 10250, 10255, 65535, 65536)},
		{`cgroups?$|^cgrouproot$`, list("", "/", "/system.slice", "/kubepods", "/missing", "relative")},
		{`(dir|path|file|config|conf|hints)$`, list("", "/", "/etc", "/var/log", plantedDir, plantedFile, "/srv/new-"+name, "relative")},

		{`^eviction(hard|soft|minimumreclaim)$`, entries(
			list("memory.available", "allocatableMemory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "pid.available"),
			list("1", "1Pi", "1%", "99.9%"))},
		{`^evictionsoftgraceperiod$`, entries(list("memory.available"), list("0s", "-1s", "1h"))},
		{`^(kube|system)reserved$`, entries(list("cpu", "memory", "ephemeral-storage", "pid"), list("0", "1", "-1", "1m", "1P"))},
		{`^qosreserved$`, entries(list("memory"), list("0%", "50%", "100%"))},
		{`^reserved(system)?cpus$`, list("", "0", "0-1", "1000")},
		{`^enforcenodeallocatable$`, lists("none", "pods", "system-reserved", "kube-reserved", "system-reserved-compressible")},
		{`threshold(percent)?$`, list(0, 1, -1, 50, 99, 100, 101)},
		{`^oomscoreadj$`, list(0, 1, -1, -1000, 1000, 1001)},
		{`^containerlogmaxsize$`, list("0", "1", "-1", "1Ki", "1Pi")},

		{`^cgroupdriver$`, list("", "cgroupfs", "systemd")},
		{`^cpumanagerpolicy$`, list("", "none", "static")},
		{`^cpumanagerpolicyoptions$`, entries(list("full-pcpus-only", "strict-cpu-reservation", "distribute-cpus-across-numa", "align-by-socket"), list("true"))},
		{`^memorymanagerpolicy$`, list("", "None", "Static")},
		{`^memoryreservationpolicy$`, list("None", "TieredReservation")},
		{`^topologymanagerpolicy$`, list("none", "best-effort", "restricted", "single-numa-node")},
		{`^topologymanagerscope$`, list("", "container", "pod")},
		{`^topologymanagerpolicyoptions$`, entries(list("prefer-closest-numa-nodes", "max-allowable-numa-nodes"), list("true", "8"))},
		{`^hairpinmode$`, list("hairpin-veth", "promiscuous-bridge", "none")},
		{`swapbehavior$`, list("", "NoSwap", "LimitedSwap")},
		{`detectionstrategy$`, list("Get", "Cache", "Watch")},
		{`verificationpolicy$`, list("NeverVerify", "NeverVerifyPreloadedImages", "NeverVerifyAllowlistedImages", "AlwaysVerify")},
		{`verificationallowlist$`, lists("localhost/*", "x")},
		{`^authorization.?mode$`, list("AlwaysAllow", "Webhook")},
		{`contenttype$`, list("application/json", "application/yaml", "application/cbor", "application/vnd.kubernetes.protobuf", "text/plain")},
		{`^logging.?format$`, list("", "text", "json")},
		{`^tlsminversion$`, list("VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13")},
		{`^tlsciphersuites$`, lists("TLS_AES_128_GCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_RSA_WITH_RC4_128_SHA")},
		{`^tlscurvepreferences$`, lists(23, 29, 0)},
		{`^cloudprovider$`, list("", "external")},
		{`^clusterdomain$`, list("", ".", "sweep.test", "a b", strings.Repeat("a.", 130)+"test")},
		{`^showhiddenmetricsforversion$`, list("", "1.33", "1.0")},
		{`^featuregates$`, entries(list("AllAlpha", "AllBeta"), list(true, false))},
		{`^nodelabels$`, entries(list("sweep", "kubernetes.io/os", "kubernetes.io/hostname"), list("", "windows"))},
		{`^eventstorage`, list("", "default=0", "default=1s")},
		{`^vmodule$`, list("", "kubelet=4")},
		{`^logging.vmodule$`, lists(object{"filePattern": "kubelet", "verbosity": 4})},
		{`bypodpriority$`, lists(object{"priority": 0, "shutdownGracePeriodSeconds": 1}, object{"priority": -1, "shutdownGracePeriodSeconds": -1})},
		{`^registerwithtaints$`, fieldOrFlag(name, lists(object{"key": "sweep", "effect": "NoExecute"}), list("sweep=x:NoExecute", "sweep"))},
		{`^reservedmemory$`, fieldOrFlag(name, lists(object{"numaNode": 0, "limits": object{"memory": "484Mi"}}), list("0:memory=484Mi", "9:memory=1"))},
	}
}

// required returns the other fields without which a field's value would only be refused, or ignored.
func required(a assignment) change {
	switch a.name {
	case "evictionSoft":
		periods := object{}
		for signal := range a.value.(object) {
			periods[signal] = "1s"
		}

		return change{field("evictionSoftGracePeriod", periods)}
	case "cpuManagerPolicyOptions":
		return change{field("cpuManagerPolicy", "static")}
	case "reservedMemory":
		return change{field("memoryManagerPolicy", "Static")}
	case "kubeReservedCgroup":
		return change{field("enforceNodeAllocatable", list("pods", "kube-reserved"))}
	case "cpuCFSQuotaPeriod":
		return change{field("featureGates", object{"CustomCPUCFSQuotaPeriod": true})}
	case "tlsCipherSuites":
		return change{field("tlsMinVersion", "VersionTLS12")}
	default:
		return nil
	}
}

func list(values ...any) []any { return append([]any{}, values...) }

// lists returns the empty list, and a list of one for each item.
func lists(items ...any) []any {
	all := list(list())
	for _, item := range items {
		all = append(all, list(item))
	}

	return all
}

// entries returns a mapping of one entry for each key and each value.
func entries(keys, values []any) (all []any) {
	for _, key := range keys {
		for _, value := range values {
			all = append(all, object{key.(string): value})
		}
	}

	return all
}

func fieldOrFlag(name string, field, flag []any) []any {
	if strings.Contains(name, "-") {
		return flag
	}

	return field
}
