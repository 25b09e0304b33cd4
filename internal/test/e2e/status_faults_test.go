//go:build linux && e2e

package e2e_test

import (
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/reason"
)

// nodeFault is something that goes wrong on a joined node, and what `keelson status` must say about it.
type nodeFault struct {
	name string
	// inCI is set for the faults that `make e2e` plants. `make fault-test` plants all but the guest's.
	inCI  bool
	needs requirement
	when  moment

	plant  func(*node)
	reason reason.Code
	// says is a pattern for the message, and remedy one for the message and its fix.
	says, remedy string
	// follow does what the remedy says.
	follow func(*node, *keelsonv1.Problem)
}

type requirement int

const (
	anyNode requirement = iota
	ownNode             // it leaves the node changed
	ownCluster
	ownKernel
)

// moment is when a fault is planted. The changes are harmless.
type moment int

const (
	anyTime moment = iota
	afterAChange
	duringAProbation
)

const (
	apiAddress, apiName = "198.51.100.1", "kubernetes.default.svc"
	hostsEntry          = apiAddress + " " + apiName
)

func nodeFaults() []nodeFault {
	return slices.Concat(diskFaults(), runtimeFaults(), kubeletFaults(), networkFaults(), identityFaults())
}

func diskFaults() []nodeFault {
	return []nodeFault{{
		name: "full disk", inCI: true,
		plant:  shell("cat /dev/zero > /var/lib/kubelet/filler || true"),
		reason: reason.DiskFull, says: "/var/lib/kubelet has less than 10% of its space free", remedy: "fix: free up space there",
		follow: does("rm /var/lib/kubelet/filler"),
	}, {
		name: "no inodes", when: afterAChange,
		plant:  shell("mkdir /var/lib/kubelet/many; touch /var/lib/kubelet/many/{1..2000} 2> /dev/null || true"),
		reason: reason.InodesExhausted, says: "/var/lib/kubelet has less than 5% of its inodes free", remedy: "fix: free up inodes there",
		follow: does("rm -r /var/lib/kubelet/many"),
	}, {
		name: "read-only disk",
		plant: func(n *node) {
			// The remount fails while the kubelet has a file open for writing.
			n.prints("mount -o remount,bind,ro /var/lib/kubelet && echo remounted", "remounted")
		},
		reason: reason.DiskReadOnly, says: "/var/lib/kubelet is on a read-only file system", remedy: "fix: .*remount it read-write",
		follow: does("mount -o remount,bind,rw /var/lib/kubelet"),
	}, {
		name: "broken config file", inCI: true,
		plant:  shell("echo 'machine: {kubelet: {extraConfig: {podPerCore: 50}}}' > /etc/keelson/patches/typo.yaml; ! keelson apply"),
		reason: reason.ConfigInvalid, says: "/etc/keelson/patches/typo.yaml:1:.*podPerCore", remedy: "(?s)podsPerCore.*fix: correct the config, and run `keelson apply`",
		follow: does("sed -i s/podPerCore/podsPerCore/ /etc/keelson/patches/typo.yaml; keelson apply"),
	}}
}

func runtimeFaults() []nodeFault {
	return []nodeFault{{
		name: "dead containerd", needs: ownNode, when: duringAProbation,
		plant:  func(n *node) { n.must(n.StopContainerd(n.ctx())) },
		reason: reason.RuntimeUnavailable, says: "containerd at unix:///run/containerd/containerd.sock", remedy: "fix: run `systemctl start containerd`",
		follow: runsTheFix(1),
	}, {
		name: "hung containerd", inCI: true,
		plant:  shell("systemctl kill --kill-who=main --signal=STOP containerd"),
		reason: reason.RuntimeUnresponsive, says: "containerd at .* is hung", remedy: "fix: run `systemctl kill .*` and `systemctl restart containerd`",
		follow: runsTheFix(2),
	}, {
		name: "containerd without the CRI", when: afterAChange,
		plant:  shell(`sed -i '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]' /etc/containerd/config.toml; systemctl restart containerd`),
		reason: reason.CRINotServed, says: "to serve the CRI", remedy: "fix: remove cri from disabled_plugins in /etc/containerd/config.toml.*`systemctl restart containerd`",
		follow: does("sed -i /^disabled_plugins/d /etc/containerd/config.toml; systemctl restart containerd"),
	}, {
		name: "missing CNI", inCI: true,
		plant:  shell("mv /etc/cni/net.d/*.conflist /tmp"),
		reason: reason.NetworkNotReady, says: "CNI: there is no network config in /etc/cni/net.d", remedy: "fix: install a network plugin",
		follow: does("mv /tmp/*.conflist /etc/cni/net.d"),
	}}
}

// limitKubelet sets the memory limit of the cgroup /kubelet, under cgroup v1 or v2.
const limitKubelet = `if [ -d /sys/fs/cgroup/memory ]; then file=/sys/fs/cgroup/memory/kubelet/memory.limit_in_bytes; else file=/sys/fs/cgroup/kubelet/memory.max; fi
echo %s > $file`

func kubeletFaults() []nodeFault {
	return []nodeFault{{
		name: "OOM-killed kubelet", inCI: true,
		plant: func(n *node) {
			n.sh("keelson service stop; "+limitKubelet+"; keelson service start || true", "2M")
		},
		reason: reason.KubeletOOMKilled, says: "OOM-killed in the cgroup /kubelet", remedy: "fix: raise that cgroup's memory limit",
		follow: func(n *node, _ *keelsonv1.Problem) {
			assert.Contains(n.t, n.sh("keelson get service -o jsonpath={.spec.lastExit.reason}"), "OOM-killed")
			n.sh(limitKubelet, "1G")

			pid := n.healthy()
			n.sh("kill -9 %d", pid)
			n.replaced(pid)
			assert.Equal(n.t, "signal 9 (killed)", n.sh("keelson get service -o jsonpath={.spec.lastExit.reason}"))
		},
	}, {
		name: "taken port", inCI: true,
		plant: func(n *node) {
			n.sh("keelson service stop; systemd-run --unit=squatter --property=DefaultDependencies=no keelsond --state-dir /tmp/s --config-dir /tmp/none --socket /tmp/sock --metrics-listen :10250")
			n.prints("ss -Hltn", ":10250 ")
			n.fails("keelson service start")
			n.prints("keelson status", "is in use by")
		},
		reason: reason.PortInUse, says: "port 10250 to be free", remedy: `fix: .*:10250 is in use by keelsond \(pid \d+\); stop that program`,
		follow: func(n *node, cause *keelsonv1.Problem) {
			n.sh("kill %s", regexp.MustCompile(`pid (\d+)`).FindStringSubmatch(cause.GetFix())[1])
		},
	}, {
		name: "frozen kubelet", inCI: true,
		plant:  func(n *node) { n.sh("kill -STOP %d", n.healthy()) },
		reason: reason.KubeletUnhealthy, says: "the kubelet is unhealthy: .* gave no answer", remedy: "fix: run `keelson service restart`",
		follow: runsTheFix(1),
	}, {
		name: "stopped kubelet", inCI: true,
		plant:  shell("keelson service stop"),
		reason: reason.KubeletStopped, says: "an operator stopped the kubelet", remedy: "`keelson service start`",
		follow: runsTheFix(1),
	}, {
		name: "crashing kubelet", when: afterAChange,
		plant:  shell("keelson service stop; mv /var/lib/kubelet/plugins_registry /tmp; touch /var/lib/kubelet/plugins_registry; keelson service start || true"),
		reason: reason.KubeletFailed, says: "times in a row: .*/var/lib/kubelet/plugins_registry: not a directory", remedy: "fix: correct that error.*`keelson service restart`",
		follow: does("rm /var/lib/kubelet/plugins_registry; keelson service restart"),
	}, {
		// Real swap would be the machine's, so the test host gets its own list of devices.
		name: "swap", inCI: true,
		plant: func(n *node) {
			n.sh(`printf 'Filename Type Size Used Priority\n/dev/fake1 partition 1024 0 -2\n' > /run/swaps; mount --bind /run/swaps /proc/swaps; kill -9 %d`, n.healthy())
		},
		reason: reason.SwapEnabled, says: "swap is on at /dev/fake1", remedy: "fix: set failSwapOn to false, or run `swapoff /dev/fake1`",
		follow: does("umount --lazy /proc/swaps"),
	}}
}

func networkFaults() []nodeFault {
	const (
		drop = " OUTPUT -d " + apiAddress + " -p tcp -j DROP"
		// The default route is listed first, and needs the others.
		saveRoutes    = "ip route show dev eth0 | tac > /tmp/routes"
		restoreRoutes = "while read -r route; do ip route replace $route dev eth0; done < /tmp/routes"
	)

	return []nodeFault{{
		name: "broken DNS", inCI: true,
		plant:  shell("sed -i /" + apiName + "/d /etc/hosts; " + reconnect),
		reason: reason.APIServerNameUnresolved, says: "the name " + apiName + " cannot be resolved", remedy: "fix: .*add the name to /etc/hosts",
		follow: does("echo " + hostsEntry + " >> /etc/hosts"),
	}, {
		name: "dropped route", when: afterAChange,
		plant:  shell(saveRoutes + "; ip route flush dev eth0"),
		reason: reason.APIServerNoRoute, says: "this host has no route to it", remedy: "fix: restore the route",
		follow: does(restoreRoutes),
	}, {
		name:   "firewall",
		plant:  shell("iptables -A" + drop),
		reason: reason.APIServerUnreachable, says: "it accepts no connection", remedy: "fix: remove any firewall rule that drops the packets",
		follow: does("iptables -D" + drop),
	}, {
		name: "API server down", needs: ownCluster, when: afterAChange,
		plant:  func(n *node) { n.must(n.rig.Cluster.StopAPIServer()) },
		reason: reason.APIServerDown, says: "connection refused", remedy: "fix: start the API server",
		follow: func(n *node, _ *keelsonv1.Problem) { n.must(n.rig.Cluster.StartAPIServer(n.ctx())) },
	}, {
		name:   "lost address",
		plant:  func(n *node) { n.sh(saveRoutes+"; ip address del %s/24 dev eth0", n.Address) },
		reason: reason.NoNodeAddress, says: "waiting for an address for the node", remedy: "fix: give the host its address back",
		follow: func(n *node, _ *keelsonv1.Problem) {
			n.sh("ip address add %s/24 dev eth0; "+restoreRoutes, n.Address)
		},
	}}
}

func identityFaults() []nodeFault {
	// The token that a node joined with has usually expired by the time that it is needed again.
	const expireToken = "sed -i 's/token: .*/token: abcdef.0000000000000000/' /etc/keelson/config.yaml; keelson apply"

	setNewToken := func(n *node, _ *keelsonv1.Problem) {
		n.sh("sed -i 's/token: .*/token: %s/' /etc/keelson/config.yaml; keelson apply", n.rig.Cluster.Token)
	}

	return []nodeFault{{
		name: "expired certificate",
		plant: func(n *node) {
			n.sh(expireToken)
			n.expireCertificate(n.Name)
		},
		reason: reason.CertificateExpired, says: "expired on ", remedy: "fix: .*put one in cluster.token and run `keelson apply`",
		follow: setNewToken,
	}, {
		name:   "bad bootstrap token",
		plant:  shell(expireToken + "; keelson service stop; rm " + pki + "kubelet-client-*; keelson service start"),
		reason: reason.CertificateRefused, says: "the cluster refuses the bootstrap token", remedy: "put a new token in cluster.token",
		follow: setNewToken,
	}, {
		name: "deleted Node", inCI: true,
		plant: func(n *node) {
			// A kubelet that is still starting would register the Node again.
			n.until(func() error {
				status, err := n.status()
				node, nodeErr := n.rig.ReadyNode(n.ctx(), n.Name)

				if err == nil && nodeErr == nil && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
					return c.Type == corev1.NodeReady && !c.LastHeartbeatTime.Time.Before(status.GetKubelet().GetStarted().AsTime().Truncate(time.Second))
				}) {
					return errors.New("this kubelet has not reported yet")
				}

				return errors.Join(err, nodeErr)
			})
			n.administer(`{"spec": {"unschedulable": true}}`)
			n.must(n.rig.Cluster.Core().Nodes().Delete(n.ctx(), n.Name, metav1.DeleteOptions{}))
		},
		reason: reason.NodeNotRegistered, says: "cordoned and then deleted", remedy: "run `keelson service restart`",
		follow: runsTheFix(1),
	}, {
		name: "wrong clock", needs: ownKernel,
		plant: func(n *node) {
			if !n.IsGuest() {
				n.t.Fatal("only a guest has a clock of its own")
			}

			n.sh("date --set '+800 days'")
		},
		reason: reason.ClockWrong, says: "the clock is about 800 days ahead of the API server's", remedy: "fix: set the clock",
		follow: does("date --set '-800 days'"),
	}}
}
