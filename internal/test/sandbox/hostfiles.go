package sandbox

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
)

// The contents of a host's directory.
const (
	rootDir     = "root"     // its root file system
	programsDir = "programs" // the lower layer of its /usr/local/bin
	layersDir   = "layers"   // what it wrote to overlays
	tunablesDir = "tunables" // the files that mask kernel tunables
)

// bootSpec is the boot helper's input.
type bootSpec struct {
	HostOptions
	Address netip.Addr
	PodCIDR netip.Prefix
	Cgroups []cgroup
	Systemd string
	CNIDir  string
	Shared  string
}

// machineFiles returns globs for the files under /etc and /usr that would
// bring the machine's identity, node or services into a host.
func machineFiles() []string {
	globs := []string{
		"/etc/kubernetes", "/etc/keelson", "/etc/cni", "/etc/containerd", "/etc/docker", "/etc/etcd", "/etc/rancher",
		"/etc/crictl.yaml", "/etc/default/kubelet", "/etc/sysconfig/kubelet", "/etc/default/keelson*",
		"/etc/systemd", "/etc/init.d", "/etc/rc?.d", "/etc/fstab", "/etc/crypttab", "/etc/environment",
		"/usr/local/lib/systemd", "/usr/libexec/kubernetes",
	}
	for _, name := range []string{
		"system-generators", "system-environment-generators", "system.conf.d", "journald.conf.d", "system/*.wants",
		"system/tmp.mount", "system/kubelet.*", "system/keelson*", "system/containerd.*", "system/docker.*", "system/etcd.*",
	} {
		globs = append(globs, "/lib/systemd/"+name)
	}
	for _, dir := range []string{"/usr/local/sbin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		globs = append(globs, dir+"/kubelet", dir+"/kubeadm", dir+"/keelson", dir+"/keelsond")
	}
	return globs
}

// commonFiles returns the configuration that both kinds of host get, by path.
func commonFiles(name string, address netip.Addr, podCIDR netip.Prefix) map[string]string {
	return map[string]string{
		"/etc/machine-id": fmt.Sprintf("%016x%016x\n", rand.Uint64(), rand.Uint64()),
		"/etc/hostname":   name + "\n",
		"/etc/hosts":      fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", address, name),
		// Nothing listens there, so a look-up fails at once.
		"/etc/resolv.conf":                "nameserver 127.0.0.1\n",
		"/etc/cni/net.d/10-pods.conflist": fmt.Sprintf(cniConfig, podCIDR),
	}
}

// systemFiles returns the configuration of a new host in namespaces, by path.
func (b bootSpec) systemFiles() map[string]string {
	files := commonFiles(b.Name, b.Address, b.PodCIDR)
	maps.Copy(files, map[string]string{
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n",

		"/etc/systemd/journald.conf":                         journaldConfig,
		"/etc/systemd/system/containerd.service":             containerdUnit,
		"/etc/systemd/system/multi-user.target.d/wants.conf": "[Unit]\nWants=systemd-journald.service dbus.socket dbus.service\n",
		containerdConfigFile:                                 dockerContainerdConfig,

		// An empty unit is a masked one. This socket would bring in the machine's audit events.
		"/etc/systemd/system/systemd-journald-audit.socket": "",
	})
	if !b.Stock {
		files[containerdConfigFile] = fmt.Sprintf(containerdConfig, b.SystemdCgroups)
		files[registryHostsFile] = registryHosts
	}
	return files
}

const (
	containerdConfigFile = "/etc/containerd/config.toml"
	registryHostsFile    = "/etc/containerd/certs.d/" + RegistryName + "/hosts.toml"
)

// dockerContainerdConfig is the only setting in Docker's package of containerd.
const dockerContainerdConfig = `disabled_plugins = ["cri"]` + "\n"

// The kernel's log and audit setting belong to the machine, so journald must not use them.
const journaldConfig = `[Journal]
ReadKMsg=no
Audit=
ForwardToWall=no
RateLimitBurst=0
`

const containerdUnit = `[Unit]
Description=containerd
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Delegate=yes
KillMode=process
TasksMax=infinity

[Install]
WantedBy=multi-user.target
`

const containerdConfig = `version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + Image + `"
# Lowering an OOM score needs CAP_SYS_RESOURCE, which the sandbox may not have.
restrict_oom_score_adj = true
# A profile would be loaded for the whole machine.
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "/etc/containerd/certs.d"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {SystemdCgroup = %t}
`

const cniConfig = `{
  "cniVersion": "0.4.0",
  "name": "pods",
  "plugins": [
    {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "%s"}}
  ]
}
`
