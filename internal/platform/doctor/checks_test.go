package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/base/sysctl"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/resources/k8s"
)

func TestRuntime(t *testing.T) {
	fresh := checkerOf(t, specOf(""), files{"/run/systemd/system/x": "", "/sys/fs/cgroup/cgroup.controllers": "cpu cpuset"})
	joined := checkerOf(t, specOf(`"cgroupDriver":"systemd"`, "--kubeconfig=k"), files{"/run/systemd/system/x": ""})
	joined.service.PID = 7
	noSystemd := checkerOf(t, specOf(`"cgroupDriver":"systemd"`), nil)

	refused, forbidden := runtimeFacts{socketErr: syscall.ECONNREFUSED}, runtimeFacts{socketErr: fs.ErrPermission}
	noCRI := runtimeFacts{criErr: errors.New("no CRI")}
	unready := runtimeFacts{Info: cri.Info{RuntimeFault: "starting", NetworkFault: "no plugin"}}
	systemd := runtimeFacts{Info: cri.Info{CgroupDriver: "systemd"}}
	containerd2 := runtimeFacts{Info: cri.Info{CgroupDriver: "systemd", DriverForKubelet: "systemd"}}
	cgroupfs := func(version string) *checker {
		spec := specOf(`"cgroupDriver":"cgroupfs"`)
		spec.Version = version

		return checkerOf(t, spec, files{"/run/systemd/system/x": ""})
	}

	assertRows(t, map[string]row{
		"driver from runtime":  {checkCgroupDriver(withRuntime(cgroupfs("1.31.0"), containerd2)), "ok: .*both use systemd"},
		"kubelet does not ask": {checkCgroupDriver(withRuntime(cgroupfs("1.30.0"), containerd2)), "failed: .*is cgroupfs"},
		"runtime does not say": {checkCgroupDriver(withRuntime(cgroupfs("1.31.0"), systemd)), "failed: .*is cgroupfs"},
		"socket":               {checkRuntimeSocket(withRuntime(fresh, noCRI)), "ok"},
		"dead socket":          {checkRuntimeSocket(withRuntime(fresh, refused)), "failed: .*containerd.sock, and containerd is not installed => install containerd"},
		"not root":             {checkRuntimeSocket(withRuntime(fresh, forbidden)), "skipped: .* => run this as root"},
		"CRI":                  {checkCRI(withRuntime(fresh, systemd)), "ok"},
		"CRI with no socket":   {checkCRI(withRuntime(fresh, refused)), "skipped"},
		"no CRI":               {checkCRI(withRuntime(fresh, noCRI)), "failed: no CRI"},
		"CRI not ready":        {checkCRI(withRuntime(fresh, unready)), "failed: .*starting"},
		"network":              {checkCRINetwork(withRuntime(joined, systemd)), "ok"},
		"network unknown":      {checkCRINetwork(withRuntime(joined, noCRI)), "skipped"},
		"no network yet":       {checkCRINetwork(withRuntime(fresh, unready)), "warning: .*no plugin"},
		"no network":           {checkCRINetwork(withRuntime(joined, unready)), "failed: .*no plugin"},
		"driver not set":       {checkCgroupDriver(withRuntime(fresh, systemd)), "ok: .*systemd"},
		"driver, no systemd":   {checkCgroupDriver(withRuntime(noSystemd, systemd)), "failed: .*systemd is not running"},
		"driver not reported":  {checkCgroupDriver(joined), "skipped: .* => make sure that it is systemd"},
		"no memory controller": {checkCgroups(fresh), "failed: cgroup v2 lacks the controllers memory "},
	})
}

func TestSandboxImage(t *testing.T) {
	check := func(reported string, image cri.SandboxImage, err error) findings {
		c := withRuntime(checkerOf(t, specOf(""), nil), runtimeFacts{Info: cri.Info{SandboxImage: reported}})
		c.sandboxImage = func() (cri.SandboxImage, error) { return image, err }

		return checkSandboxImage(c)
	}

	assertRows(t, map[string]row{
		"present":              {check("", cri.SandboxImage{Name: "p:1", Present: true}, nil), "ok: .*p:1"},
		"absent":               {check("p:1", cri.SandboxImage{Name: "p:1"}, nil), "warning: .* => run `crictl pull p:1`.*sandbox_image"},
		"containerd 2, pinned": {check("", cri.SandboxImage{AnyPinned: true}, nil), "ok"},
		"containerd 2, absent": {check("", cri.SandboxImage{}, nil), "warning: .* => .*pinned_images.sandbox"},
		"timeout":              {check("", cri.SandboxImage{}, context.DeadlineExceeded), "unknown"},
	})
}

func TestCgroupfsUnderSystemd(t *testing.T) {
	const systemd, v2 = "/run/systemd/system/x", "/sys/fs/cgroup/cgroup.controllers"

	check := func(driver string, contents files) findings {
		return checkCgroupDriver(withRuntime(checkerOf(t, specOf(""), contents), runtimeFacts{Info: cri.Info{CgroupDriver: driver}}))
	}

	assertRows(t, map[string]row{
		"v2":             {check("cgroupfs", files{systemd: "", v2: ""}), "warning: .* => .*SystemdCgroup to true"},
		"v1":             {check("cgroupfs", files{systemd: ""}), "ok"},
		"no systemd":     {check("cgroupfs", files{v2: ""}), "ok"},
		"systemd driver": {check("systemd", files{systemd: "", v2: ""}), "ok"},
	})
}

func TestBridgeNetfilter(t *testing.T) {
	const v4, v6, config = "/proc/sys/net/bridge/bridge-nf-call-iptables", "/proc/sys/net/bridge/bridge-nf-call-ip6tables", "/net.d/1.conf"

	check := func(contents files, args ...string) findings {
		return checkBridgeNetfilter(withRuntime(checkerOf(t, specOf("", args...), contents), runtimeFacts{Info: cri.Info{CNI: cri.CNI{ConfDir: "/net.d"}}}))
	}

	assertRows(t, map[string]row{
		"on":             {check(files{v4: "1", v6: "0", config: `{"type":"bridge"}`}), "ok"},
		"no network yet": {check(nil), "warning: .* => run `modprobe br_netfilter`"},
		"flannel":        {check(files{config: `{"type":"flannel"}`}), "warning: .* => run `modprobe br_netfilter`"},
		"no bridge":      {check(files{config: `{"type":"cilium-cni"}`}), "ok: .*no bridge"},
		"off for IPv6":   {check(files{v4: "1", v6: "0"}, "--node-ip=192.0.2.1,2001:db8::1"), "warning: .* => run `sysctl -w net.bridge.bridge-nf-call-ip6tables=1`"},
	})
}

func TestCNI(t *testing.T) {
	const flannel = `{"plugins":[{"type":"flannel","delegate":{"hairpinMode":true}}]}`
	const list = `{"plugins":[{"type":"bridge","ipam":{"type":"host-local"}},{"type":"portmap"}]}`

	check := func(internalLoopback bool, contents files) findings {
		cni := cri.CNI{ConfDir: "/net.d", BinDirs: []string{"/a", "/b"}, UseInternalLoopback: internalLoopback}

		return checkCNI(withRuntime(checkerOf(t, specOf(""), contents), runtimeFacts{Info: cri.Info{CNI: cni}}))
	}

	assertRows(t, map[string]row{
		"none":                {check(false, nil), "warning: there is no network config in /net.d"},
		"broken":              {check(false, files{"/net.d/1.conf": "{"}), "failed: /net.d/1.conf is not a valid network config"},
		"incomplete":          {check(false, files{"/net.d/1.conflist": list, "/a/bridge": "#!", "/b/portmap": ""}), "failed: .* needs host-local, loopback, portmap, not found in /a:/b"},
		"flannel":             {check(true, files{"/net.d/1.conflist": flannel, "/a/flannel": "#!"}), "failed: .* needs bridge, host-local, not"},
		"flannel with others": {check(true, files{"/net.d/1.conf": `{"type":"flannel","delegate":{"type":"ipvlan"},"ipam":{"type":"static"}}`}), "failed: .* needs flannel, ipvlan, static, not"},
		"multus":              {check(true, files{"/net.d/0.conf": `{"type":"multus","binDir":"/m","delegates":[` + flannel + `]}`, "/a/multus": "#!", "/m/flannel": "#!"}), "failed: .* needs bridge, host-local, not"},
		"multus with a file":  {check(true, files{"/net.d/0.conf": `{"type":"multus","clusterNetwork":"/net.d/1.conflist"}`, "/net.d/1.conflist": list, "/a/multus": "#!"}), "failed: .* needs bridge, host-local, portmap, not"},
		"first wins":          {check(true, files{"/net.d/0.bak": "{", "/net.d/1.conf": `{"type":"ptp"}`, "/net.d/2.conflist": list, "/b/ptp": "#!"}), "ok: .*/net.d/1.conf "},
	})
}

func TestKernel(t *testing.T) {
	metal := checkerOf(t, specOf(`"protectKernelDefaults":true`), nil).Settings
	rootless := checkerOf(t, specOf(`"featureGates":{"KubeletInUserNamespace":true}`), nil).Settings
	writable := mismatch{sysctl.Tunable{Name: "a.b", Value: "1"}, "0", true}
	readOnly := mismatch{sysctl.Tunable{Name: "c.d", Value: "10"}, "60", false}

	forwarding := func(args ...string) findings {
		return checkIPForwarding(checkerOf(t, specOf("", args...), files{"/proc/sys/net/ipv4/ip_forward": "2\n", "/proc/sys/net/ipv6/conf/all/forwarding": "0\n"}))
	}

	assertRows(t, map[string]row{
		"correct":         {evaluateTunables(metal, nil, false), "ok: all"},
		"can be set":      {evaluateTunables(metal, []mismatch{writable}, true), "ok: .*a.b is 0, not 1"},
		"read-only":       {evaluateTunables(metal, []mismatch{writable, readOnly}, true), "failed: .*a.b is 0, not 1; c.d is 60, not 10 => run `sysctl -w a.b=1 c.d=10`"},
		"not root":        {evaluateTunables(metal, []mismatch{readOnly}, false), "skipped"},
		"rootless":        {evaluateTunables(rootless, []mismatch{readOnly}, true), "warning"},
		"IPv4":            {forwarding(), "ok"},
		"dual stack":      {forwarding("--node-ip=192.0.2.1,2001:db8::1"), "failed: .*-w net.ipv6.conf.all.forwarding=1`"},
		"no swap support": {checkSwap(checkerOf(t, specOf(""), files{"/proc/meminfo": ""})), "ok: swap is off"},
	})
}

func TestDisk(t *testing.T) {
	standard := checkerOf(t, specOf(`"evictionSoft":{"nodefs.available":"200"}`), nil).Settings
	off := checkerOf(t, specOf("", "--eviction-hard=nodefs.available<100%"), nil).Settings
	free := func(bytes, inodes int64) volume { return volume{1000, bytes, 100, inodes, false} }

	assertRows(t, map[string]row{
		"enough":             {evaluateVolume(standard, "nodefs", "/d", free(200, 5)).orOK(""), "ok"},
		"soft":               {evaluateVolume(standard, "nodefs", "/d", free(100, 5)), "warning: .*evictionSoft"},
		"hard":               {evaluateVolume(standard, "nodefs", "/d", free(99, 5)), "failed: /d has less than 10% of its space"},
		"images":             {evaluateVolume(standard, "imagefs", "/d", free(149, 5)), "failed: .*15%.*imagefs.available"},
		"inodes":             {evaluateVolume(standard, "nodefs", "/d", free(200, 4)), "failed: .*5% of its inodes"},
		"no inodes":          {evaluateVolume(standard, "nodefs", "/d", volume{bytes: 1000, freeBytes: 500}).orOK(""), "ok"},
		"disabled":           {evaluateVolume(off, "nodefs", "/d", free(1, 1)).orOK(""), "ok"},
		"disabled, but full": {evaluateVolume(off, "nodefs", "/d", free(0, 1)), "failed: /d has no space left"},
	})
}

func TestFiles(t *testing.T) {
	resolver := func(text string) findings {
		return checkResolvConf(checkerOf(t, specOf(`"resolvConf":"/r"`), files{"/r": text}))
	}

	tls := specOf(`"tlsCertFile":"/crt","tlsPrivateKeyFile":"/key"`)
	provider := specOf("", "--image-credential-provider-bin-dir=/providers")
	provider.CredentialProviderConfig, provider.Image = `{"providers":[{"name":"p"}]}`, "kubelet"
	mounted := provider
	mounted.ExtraMounts = []k8s.Mount{{Source: "/srv", Destination: "/providers"}}

	// A symlink to itself exists, but cannot be read even by root.
	assertRows(t, map[string]row{
		"resolver":            {resolver("nameserver 127.0.0.53\nnameserver 192.0.2.53"), "ok"},
		"local resolver":      {resolver("# nameserver 192.0.2.53\nnameserver ::1\nnameserver 0.0.0.0\nnameserver fe80::1%eth0"), "warning"},
		"unreadable resolver": {resolver("-> r"), "failed: .*too many levels"},
		"no resolver at all":  {resolver("-> /dev/null"), "warning"},
		"endless resolver":    {resolver("-> /dev/zero"), "failed: /r is not a regular file"},
		"resolver directory":  {resolver("-> ."), "failed: /r is not a regular file"},
		"huge resolver":       {resolver(strings.Repeat("\n", 10<<20)), "failed: /r is larger"},
		"incomplete resolver": {resolver("nameserver 192.0.2.53\nnameserver \n"), "failed: /r has a nameserver line with no address"},
		"forbidden resolver":  {unreadable([]string{"key"}, fs.ErrPermission, "fix it"), "skipped: .* => run this as root"},
		"unreadable key":      {checkTLSFiles(checkerOf(t, tls, files{"/crt": "", "/key": "-> key"})), "failed: .*too many levels"},
		"unreadable provider": {checkCredentialProviders(checkerOf(t, provider, files{"/providers/p": "-> p"})), "failed: .*too many levels"},
		"in the image":        {checkCredentialProviders(checkerOf(t, provider, nil)), "warning"},
		"others on the host":  {checkCredentialProviders(checkerOf(t, provider, files{"/providers/other": "#!"})), "warning"},
		"hidden by a mount":   {checkCredentialProviders(checkerOf(t, mounted, nil)), "failed: /srv/p does not exist"},
		"permission denied":   {skippedBy(fs.ErrPermission), "skipped: .* => run this as root"},
	})
}

func TestPorts(t *testing.T) {
	const header, listening = "sl local rem st\n", " 0:0 0A 0 0 0 0 0 "

	check := func(fields string, pid int, contents files) findings {
		// Row 2 has the health port on another address, and row 3 is a connection.
		contents["/proc/net/tcp"] = header + "0: 00000000:0016" + listening + "10\n1: 00000000:280A" + listening + "11\n2: 01010101:2808" + listening + "12\n" +
			"3: 00000000:2808 0:0 01 0 0 0 0 0 13\n"
		contents["/proc/7/fd/3"], contents["/proc/8/fd/3"], contents["/proc/8/fd/4"] = "-> socket:[11]", "-> socket:[12]", "-> socket:[13]"

		c := checkerOf(t, specOf(fields), contents)
		c.service.PID = pid

		return checkPorts(c)
	}
	address := netip.MustParseAddrPort("0.0.0.0:10250")

	assertRows(t, map[string]row{
		"ours":             {check("", 7, files{}), "ok"},
		"ours, no agent":   {check("", 0, files{"/proc/7/environ": "A=b\x00KEELSON_OWNER=process:/x\x00"}), "ok"},
		"another program":  {check("", 9, files{"/proc/7/comm": "nginx\n"}), `failed: 0.0.0.0:10250 is in use by nginx \(pid 7\) =>`},
		"server disabled":  {check(`"enableServer":false`, 9, files{}), "ok"},
		"wildcard health":  {check(`"healthzBindAddress":"0.0.0.0"`, 7, files{}), `failed: 1.1.1.1:10248 .*pid 8`},
		"packaged kubelet": {check("", 0, files{"/proc/7/comm": "kubelet\n"}), "failed: .*another kubelet.*systemctl disable"},
		"owner not found":  {portInUse(address, 0, "", true), "failed: .*outside"},
		"not root":         {portInUse(address, 0, "", false), "skipped"},
	})

	stat := func(program, state string, flags, threads int) string {
		return fmt.Sprintf("7 (%s) %s 1 7 7 0 -1 %d 0 0 0 0 0 0 0 0 20 0 %d%s", program, state, flags, threads, strings.Repeat(" 0", 32))
	}
	// No process shows the socket of the read-only port.
	noOwner := func(stat string) findings {
		return checkPorts(checkerOf(t, specOf(`"readOnlyPort":10255`), files{"/proc/net/tcp": header + "0: 00000000:280F" + listening + "14\n", "/proc/7/stat": stat}))
	}
	unknownOwner := portInUse(netip.MustParseAddrPort("0.0.0.0:10255"), 0, "", os.Geteuid() == 0)

	assertRows(t, map[string]row{
		"no environment left":          {check("", 0, files{"/proc/7/stat": stat("kubelet", "R", 4, 9)}), "skipped: .*exiting"},
		"no files left":                {noOwner(stat("kubelet", "Z", 4, 2)), `skipped: .*exiting \(pid 7\).* => .*mount`},
		"last thread":                  {noOwner(stat("kubelet-1.34", "R", 4, 1)), "skipped: .*exiting"},
		"nginx, while a kubelet exits": {check("", 0, files{"/proc/7/comm": "nginx\n", "/proc/9/stat": stat("kubelet", "Z", 4, 2)}), "failed: .*nginx"},
	})

	for _, other := range []string{stat("kubelet", "Z", 4, 1), stat("kubelet", "S", 0, 9), stat("sh", "R", 4, 1)} {
		assert.Equal(t, unknownOwner, noOwner(other), other)
	}

	recheck := func(table string) findings {
		return checkPortOwner(checkerOf(t, specOf(""), files{"/proc/7/fd/3": "-> socket:[11]", table: header}), listener{address, "11"})
	}
	assert.Empty(t, recheck("/proc/net/tcp"), "the socket has closed")
	assert.NotEmpty(t, recheck("/proc/net/tcp/file"), "an unreadable table does not show that it has closed")

	assert.Equal(t, "[::]:10250", parseKernelAddress("00000000000000000000000000000000:280A").String())
}

func TestSystemd(t *testing.T) {
	const (
		vendor     = "/usr/lib/systemd/logind.conf.d/unattended.conf"
		wanted     = "/etc/systemd/system/multi-user.target.wants/kubelet.service"
		unit       = "/lib/systemd/system/kubelet.service"
		minutes    = `"shutdownGracePeriod":"2m"`
		byPriority = `"shutdownGracePeriodByPodPriority":[{"shutdownGracePeriodSeconds":20},{"shutdownGracePeriodSeconds":11}]`
	)

	delay := func(span string) string { return "[Login]\n#InhibitDelayMaxSec=1\nInhibitDelayMaxSec = " + span }
	withLogind := func(fields string, f files) *checker {
		f["/run/systemd/system/x"], f["/lib/systemd/system/systemd-logind.service"] = "", "[Unit]"

		return checkerOf(t, specOf(fields), f)
	}
	shutdown := func(fields string, f files) findings { return checkShutdownDelay(withLogind(fields, f)) }
	enabled := func(f files) findings { return checkKubeletService(checkerOf(t, specOf(""), f)) }

	running := withLogind(minutes, files{})
	running.service.PID, running.service.Started = 7, time.Now().Add(-time.Hour)

	assertRows(t, map[string]row{
		"off":          {shutdown("", files{}), "ok: graceful shutdown is off"},
		"default":      {shutdown(minutes, files{}), "ok: logind's default .* 5s, which the kubelet raises"},
		"main file":    {shutdown(minutes, files{"/etc/systemd/logind.conf": delay("10")}), "ok: /etc/systemd/logind.conf .*raises"},
		"not raised":   {checkShutdownDelay(running), "warning: .*has not raised"},
		"overridden":   {shutdown(minutes, files{"/etc/systemd/logind.conf.d/99-kubelet.conf": delay("120"), vendor: delay("30")}), "warning: " + vendor + " .*=120 .*/etc/systemd/logind.conf.d/unattended.conf"},
		"fixed":        {shutdown(minutes, files{"/etc/systemd/logind.conf.d/unattended.conf": delay("1min 60s"), vendor: delay("30")}), "ok: /etc/.* allows"},
		"masked file":  {shutdown(minutes, files{"/etc/systemd/logind.conf.d/unattended.conf": "-> /dev/null", vendor: delay("30")}), "ok: logind's default"},
		"by priority":  {shutdown(byPriority, files{vendor: delay("30")}), "warning: .*period of 31s"},
		"no logind":    {shutdown(minutes, files{"/etc/systemd/system/systemd-logind.service": ""}), "warning: systemd-logind is not available"},
		"installed":    {enabled(files{unit: "[Unit]"}), "ok"},
		"enabled":      {enabled(files{unit: "[Unit]", wanted: "-> " + unit}), "failed: .*systemctl disable"},
		"by a package": {enabled(files{unit: "[Unit]", "/lib/systemd/system/a.target.wants/kubelet.service": "-> " + unit}), "failed: .*systemctl mask"},
		"masked unit":  {enabled(files{unit: "[Unit]", wanted: "-> " + unit, "/etc/systemd/system/kubelet.service": "-> /dev/null"}), "ok"},
		"removed":      {enabled(files{wanted: "-> " + unit}), "ok"},
	})

	for text, want := range map[string]time.Duration{"90": 90 * time.Second, "1h 2 min3s": 3723 * time.Second, "0.5s": time.Second / 2, "": 0, "soon": 0, "3x": 0} {
		got, valid := parseTimespan(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want != 0, valid, text)
	}
}

func TestUsage(t *testing.T) {
	for name, c := range map[string]struct {
		cgroups      files
		availableKiB int64
	}{
		"cgroup v1": {files{cgroupMount + "/memory/memory.usage_in_bytes": "5120\n", cgroupMount + "/memory/memory.stat": "rss 1\ntotal_inactive_file 1024\n"}, 96},
		"cgroup v2": {files{cgroupMount + "/memory.stat": "anon 2048\nfile 4096\ninactive_file 1024\n"}, 95},
		"neither":   {files{}, 30},
	} {
		c.cgroups["/proc/meminfo"] = "MemTotal: 100 kB\nMemFree: 20 kB\nInactive(file): 10 kB\n"
		c.cgroups["/proc/loadavg"] = "0.1 0.2 0.3 2/40 999\n"
		c.cgroups["/proc/sys/kernel/pid_max"], c.cgroups["/proc/sys/kernel/threads-max"] = "1000\n", "500\n"

		usage := measureUsage(hostOf(t, c.cgroups), "/var/lib/kubelet", cri.Info{})
		assert.Equal(t, launch.Usage{Available: c.availableKiB << 10, Capacity: 100 << 10}, usage["memory.available"], name)
		assert.Equal(t, launch.Usage{Available: 460, Capacity: 500}, usage["pid.available"], name)
		assert.NotContains(t, usage, "imagefs.available", name)
	}
}
