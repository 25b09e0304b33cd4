package doctor

import (
	"errors"
	"io/fs"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/platform/cri"
	"github.com/keelson-project/keelson/internal/platform/sysctl"
)

func TestRuntime(t *testing.T) {
	fresh, joined := subjectOf(t, specOf("")), subjectOf(t, specOf(`"cgroupDriver":"systemd"`, "--kubeconfig=k"))
	joined.Service.PID = 7

	refused, forbidden := runtimeFacts{socketErr: syscall.ECONNREFUSED}, runtimeFacts{socketErr: fs.ErrPermission}
	mute := runtimeFacts{criErr: errors.New("no CRI")}
	unready := runtimeFacts{Info: cri.Info{RuntimeFault: "starting", NetworkFault: "no plugin"}}
	systemd := runtimeFacts{Info: cri.Info{CgroupDriver: "systemd"}}

	assertRows(t, map[string]row{
		"socket":               {judgeSocket(fresh, mute), "ok"},
		"dead socket":          {judgeSocket(fresh, refused), "failed: .*containerd.sock: .* => install containerd"},
		"not root":             {judgeSocket(fresh, forbidden), "skipped: .* => run this as root"},
		"CRI":                  {judgeCRI(systemd), "ok"},
		"CRI with no socket":   {judgeCRI(refused), "skipped"},
		"no CRI":               {judgeCRI(mute), "failed: no CRI"},
		"CRI not ready":        {judgeCRI(unready), "failed: .*starting"},
		"network":              {judgeNetwork(joined, systemd), "ok"},
		"network unknown":      {judgeNetwork(joined, mute), "skipped"},
		"no network yet":       {judgeNetwork(fresh, unready), "warning: .*no plugin"},
		"no network":           {judgeNetwork(joined, unready), "failed: .*no plugin"},
		"driver not set":       {judgeDriver(fresh, systemd, true), "ok: .*systemd"},
		"driver, no systemd":   {judgeDriver(joined, systemd, false), "failed: .*systemd does not run"},
		"driver not told":      {judgeDriver(joined, runtimeFacts{}, true), "skipped: .* => make sure that it is systemd"},
		"no memory controller": {judgeCgroups(fresh, cgroupFacts{v2: true, controllers: []string{"cpu", "cpuset"}}), "failed: cgroup v2 lacks the controllers memory "},
	})
}

func TestCNI(t *testing.T) {
	const list = `{"plugins":[{"type":"bridge","ipam":{"type":"host-local"}},{"type":"portmap"}]}`

	judge := func(ownLoopback bool, files map[string]string) verdict {
		facts, err := machineOf(t, files).readCNI(cri.CNI{ConfDir: "/net.d", BinDirs: []string{"/a", "/b"}, UseInternalLoopback: ownLoopback})
		assert.NoError(t, err)

		return judgeCNI(subjectOf(t, specOf("")), facts)
	}

	assertRows(t, map[string]row{
		"none":       {judge(false, nil), "warning: there is no network config in /net.d"},
		"broken":     {judge(false, map[string]string{"/net.d/1.conf": "{"}), "failed: /net.d/1.conf is not a network config"},
		"incomplete": {judge(false, map[string]string{"/net.d/1.conflist": list, "/a/bridge": "#!", "/b/portmap": ""}), "failed: .* needs host-local, loopback, portmap, which /a:/b"},
		"first wins": {judge(true, map[string]string{"/net.d/0.bak": "{", "/net.d/1.conf": `{"type":"ptp"}`, "/net.d/2.conflist": list, "/b/ptp": "#!"}), "ok: /net.d/1.conf "},
	})
}

func TestKernel(t *testing.T) {
	metal, rootless := subjectOf(t, specOf(`"protectKernelDefaults":true`)), subjectOf(t, specOf(`"featureGates":{"KubeletInUserNamespace":true}`))
	open := mismatch{sysctl.Tunable{Name: "a.b", Value: "1"}, "0", true}
	shut := mismatch{sysctl.Tunable{Name: "c.d", Value: "10"}, "60", false}

	m := machineOf(t, map[string]string{"/proc/sys/net/ipv4/ip_forward": "2\n", "/proc/sys/net/ipv6/conf/all/forwarding": "0\n"})
	forwarding := func(args ...string) verdict {
		return (&exam{subject: subjectOf(t, specOf("", args...)), machine: m}).forwarding()
	}

	assertRows(t, map[string]row{
		"right":      {judgeTunables(metal, nil, false), "ok: all"},
		"can be set": {judgeTunables(metal, []mismatch{open}, true), "ok: .*a.b is 0, not 1"},
		"stuck":      {judgeTunables(metal, []mismatch{open, shut}, true), "failed: .*a.b is 0, not 1; c.d is 60, not 10 => run `sysctl -w a.b=1 c.d=10`"},
		"not root":   {judgeTunables(metal, []mismatch{shut}, false), "skipped"},
		"rootless":   {judgeTunables(rootless, []mismatch{shut}, true), "warning"},
		"IPv4":       {forwarding(), "ok"},
		"dual stack": {forwarding("--node-ip=192.0.2.1,2001:db8::1"), "failed: .*-w net.ipv6.conf.all.forwarding=1`"},
	})
}

func TestDisk(t *testing.T) {
	standard := subjectOf(t, specOf(`"evictionSoft":{"nodefs.available":"200"}`))
	off := subjectOf(t, specOf("", "--eviction-hard=nodefs.available<100%"))
	disk := func(bytes, inodes int64) volume { return volume{"/d", 1000, bytes, 100, inodes} }

	assertRows(t, map[string]row{
		"room":          {judgeVolume(standard, "nodefs", disk(200, 5)).orOK(""), "ok"},
		"soft":          {judgeVolume(standard, "nodefs", disk(100, 5)), "warning: .*evictionSoft"},
		"hard":          {judgeVolume(standard, "nodefs", disk(99, 5)), "failed: /d has less than 10% of its space"},
		"images":        {judgeVolume(standard, "imagefs", disk(149, 5)), "failed: .*15%.*imagefs.available"},
		"inodes":        {judgeVolume(standard, "nodefs", disk(200, 4)), "failed: .*5% of its inodes"},
		"no inodes":     {judgeVolume(standard, "nodefs", volume{"/d", 1000, 500, 0, 0}).orOK(""), "ok"},
		"switched off":  {judgeVolume(off, "nodefs", disk(1, 1)).orOK(""), "ok"},
		"off, but full": {judgeVolume(off, "nodefs", disk(0, 1)), "failed: /d has no space left"},
	})
}

func TestFiles(t *testing.T) {
	assertRows(t, map[string]row{
		"resolver":        {judgeResolver("r", "nameserver 127.0.0.53\nnameserver 192.0.2.53", nil), "ok"},
		"local resolver":  {judgeResolver("r", "# nameserver 192.0.2.53\nnameserver ::1\nnameserver 0.0.0.0\nnameserver fe80::1%eth0", nil), "warning"},
		"hidden resolver": {judgeResolver("r", "", fs.ErrPermission), "skipped: .* => run this as root"},
		"hidden key":      {judgeTLSFiles([]namedFile{{file: file{err: fs.ErrPermission}}}), "skipped"},
		"hidden provider": {judgeProviders([]file{{err: fs.ErrPermission}}, false), "skipped"},
		"in the image":    {judgeProviders([]file{{err: fs.ErrNotExist}}, true), "warning"},
	})
}

func TestPorts(t *testing.T) {
	const head, zeros = "sl local rem st\n", " 0:0 0A 0 0 0 0 0 "

	judge := func(pid int, files map[string]string) verdict {
		// The third is on another address than the health port, and the fourth is a connection.
		files["/proc/net/tcp"] = head + "0: 00000000:0016" + zeros + "10\n1: 00000000:280A" + zeros + "11\n2: 01010101:2808" + zeros + "12\n" +
			"3: 00000000:2808 0:0 01 0 0 0 0 0 13\n"
		files["/proc/7/fd/3"], files["/proc/8/fd/3"], files["/proc/8/fd/4"] = "-> socket:[11]", "-> socket:[12]", "-> socket:[13]"

		e := &exam{subject: subjectOf(t, specOf("")), machine: machineOf(t, files)}
		e.Service.PID = pid

		return e.ports()
	}
	unseen := []listener{{address: netip.MustParseAddrPort("0.0.0.0:10250")}}

	assertRows(t, map[string]row{
		"ours":           {judge(7, map[string]string{}), "ok"},
		"ours, no agent": {judge(0, map[string]string{"/proc/7/environ": "A=b\x00KEELSON_OWNER=process:/x\x00"}), "ok"},
		"a stranger's":   {judge(9, map[string]string{"/proc/7/comm": "nginx\n"}), `failed: 0.0.0.0:10250 is taken by nginx \(pid 7\) =>`},
		"packaged":       {judge(0, map[string]string{"/proc/7/comm": "kubelet\n"}), "failed: .*another kubelet.*systemctl disable"},
		"out of sight":   {judgePorts(unseen, true), "failed: .*outside"},
		"not root":       {judgePorts(unseen, false), "skipped"},
	})
	assert.Equal(t, "[::]:10250", kernelAddress("00000000000000000000000000000000:280A").String())
}

func TestSystemd(t *testing.T) {
	const (
		vendor = "/usr/lib/systemd/logind.conf.d/unattended.conf"
		wanted = "/etc/systemd/system/multi-user.target.wants/kubelet.service"
		unit   = "/lib/systemd/system/kubelet.service"
	)

	type files = map[string]string

	delay := func(span string) string { return "[Login]\n#InhibitDelayMaxSec=1\nInhibitDelayMaxSec = " + span }
	minutes := subjectOf(t, specOf(`"shutdownGracePeriod":"2m"`))
	shutdown := func(s *subject, f files) verdict {
		f["/run/systemd/system/x"], f["/lib/systemd/system/systemd-logind.service"] = "", "[Unit]"

		return (&exam{subject: s, machine: machineOf(t, f)}).shutdownDelay()
	}
	byPriority := subjectOf(t, specOf(`"shutdownGracePeriodByPodPriority":[{"shutdownGracePeriodSeconds":20},{"shutdownGracePeriodSeconds":11}]`))
	enabled := func(f files) verdict { return (&exam{machine: machineOf(t, f)}).kubeletUnit() }

	assertRows(t, map[string]row{
		"off":          {shutdown(subjectOf(t, specOf("")), files{}), "ok: graceful shutdown is off"},
		"default":      {shutdown(minutes, files{}), "ok: logind's default .* 5s, which the kubelet raises"},
		"main file":    {shutdown(minutes, files{"/etc/systemd/logind.conf": delay("10")}), "ok: /etc/systemd/logind.conf .*raises"},
		"not raised":   {judgeShutdown(minutes, true, nil, true), "warning: .*has not raised"},
		"outranked":    {shutdown(minutes, files{"/etc/systemd/logind.conf.d/99-kubelet.conf": delay("120"), vendor: delay("30")}), "warning: " + vendor + " .*=120 .*/etc/systemd/logind.conf.d/unattended.conf"},
		"fixed":        {shutdown(minutes, files{"/etc/systemd/logind.conf.d/unattended.conf": delay("1min 60s"), vendor: delay("30")}), "ok: /etc/.* allows"},
		"masked file":  {shutdown(minutes, files{"/etc/systemd/logind.conf.d/unattended.conf": "-> /dev/null", vendor: delay("30")}), "ok: logind's default"},
		"by priority":  {shutdown(byPriority, files{vendor: delay("30")}), "warning: .*pods' 31s"},
		"no logind":    {shutdown(minutes, files{"/etc/systemd/system/systemd-logind.service": ""}), "warning: there is no systemd-logind"},
		"installed":    {enabled(files{unit: "[Unit]"}), "ok"},
		"enabled":      {enabled(files{unit: "[Unit]", wanted: "-> " + unit}), "failed: .*systemctl disable"},
		"by a package": {enabled(files{unit: "[Unit]", "/lib/systemd/system/a.target.wants/kubelet.service": "-> " + unit}), "failed: .*systemctl mask"},
		"masked unit":  {enabled(files{unit: "[Unit]", wanted: "-> " + unit, "/etc/systemd/system/kubelet.service": "-> /dev/null"}), "ok"},
		"removed":      {enabled(files{wanted: "-> " + unit}), "ok"},
	})

	for text, want := range map[string]time.Duration{"90": 90 * time.Second, "1h 2 min3s": 3723 * time.Second, "0.5s": time.Second / 2, "": 0, "soon": 0, "3x": 0} {
		got, valid := timespan(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want != 0, valid, text)
	}
}
