//go:build linux && e2e

package e2e_test

import (
	"math/rand/v2"
	"os"
	"os/exec"

	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
)

// effect is what a fault is allowed to cause.
type effect int

const (
	failsChange effect = 1 << iota
	endsAgent
	endsKubelet
	endsPods
)

type fault struct {
	name   string
	effect effect
	begin  func(*soak, *rand.Rand)
	end    func(*soak)
}

// soakFaults lists the faults in the order in which a pair of them begins. They end in reverse order,
// so that the agent has to start while the other fault is still present.
func soakFaults() []fault {
	return []fault{
		{"address churn", 0, (*soak).churn, func(s *soak) { s.sh("ip link delete churn; ip address flush dev eth0 to 203.0.113.0/24") }},
		{"another address", failsChange | endsKubelet, func(s *soak, _ *rand.Rand) { s.move(s.Address.String(), s.spare) }, func(s *soak) { s.move(s.spare, s.Address.String()) }},
		{"a partition", failsChange, func(s *soak, _ *rand.Rand) { s.must(s.rig.Partition(s.ctx(), s.Host)) }, func(s *soak) { s.must(s.rig.Reconnect(s.ctx(), s.Host)) }},
		{"a full disk", failsChange, (*soak).fillDisk, func(s *soak) { s.sh("rm /disk/filler") }},
		{"a frozen kubelet", failsChange | endsKubelet, func(s *soak, _ *rand.Rand) { s.signalKubelets("STOP") }, func(s *soak) { s.signalKubelets("CONT") }},
		{"a killed kubelet", failsChange | endsKubelet, func(s *soak, _ *rand.Rand) { s.signalKubelets("KILL") }, func(*soak) {}},
		{"a killed containerd", failsChange, func(s *soak, _ *rand.Rand) { s.killUnit("containerd.service") }, func(s *soak) { s.must(s.StartContainerd(s.ctx())) }},
		{"a stopped agent", failsChange | endsAgent, func(s *soak, _ *rand.Rand) { s.sh("systemctl stop %s", rig.Unit) }, (*soak).start},
		{"a killed agent", failsChange | endsAgent, func(s *soak, _ *rand.Rand) { s.killUnit(rig.Unit) }, (*soak).start},
		{"a power cut", failsChange | endsAgent | endsKubelet | endsPods, (*soak).cutPower, (*soak).start},
	}
}

// churn adds and removes addresses that the node has no reason to prefer.
func (s *soak) churn(random *rand.Rand) {
	s.sh(`ip link add churn up type bridge
for i in $(seq %d); do
	echo "address add 203.0.113.$i/32 dev eth0"; echo "address add 192.0.2.$i/32 dev churn"
	if ((i %% 3)); then echo "address delete 203.0.113.$i/32 dev eth0"; fi
done | ip -batch -`, 1+random.IntN(200))
}

// move replaces the host's address, as a new DHCP lease would. The routes stay.
func (s *soak) move(from, to string) {
	s.sh("echo 1 > /proc/sys/net/ipv4/conf/eth0/promote_secondaries; ip address add %s/24 dev eth0; ip address delete %s/24 dev eth0", to, from)
}

// signalKubelets also hits one that is vetting a change.
func (s *soak) signalKubelets(signal string) {
	s.sh(`for p in /proc/[0-9]*; do if [[ $(readlink $p/exe) == */kubelet ]]; then kill -%s ${p#/proc/} || true; fi; done`, signal)
}

// killUnit returns once systemd has noticed.
func (s *soak) killUnit(unit string) {
	s.sh(`main() { systemctl show --value -p MainPID %s; }
pid=$(main); if ((pid)); then kill -KILL $pid; while (($(main) == pid)); do sleep 0.01; done; fi`, unit)
}

// mountDisk puts all that the agent writes on one small file system.
func (s *soak) mountDisk() {
	s.sh(`mkdir -p /disk; mount -t tmpfs -o size=320m disk /disk
for dir in /etc/keelson /etc/kubernetes /var/lib/keelson /var/lib/kubelet/pki; do mkdir -p $dir /disk$dir; mount --bind /disk$dir $dir; done`)
}

// fillDisk may leave a few pages, so that a change's first writes work and a later one fails.
func (s *soak) fillDisk(random *rand.Rand) {
	s.sh(`[[ $(stat -f -c %%T /disk) == tmpfs ]]; cat /dev/zero > /disk/filler || true; truncate -s -%d /disk/filler`, 4096*max(0, random.IntN(8)-3))
}

// cutPower reboots the host and restores its disk: a tmpfs survives for as long as it is held open.
func (s *soak) cutPower(*rand.Rand) {
	disk, err := os.Open(s.Path("/disk"))
	s.must(err)

	defer func() { s.must(disk.Close()) }()

	// Until a host has booted, its paths are the machine's. Nothing starts a kubelet before the agent does.
	s.watch.Lock()
	defer s.watch.Unlock()

	s.must(s.Reboot(s.ctx()))
	s.mountDisk()

	restore := exec.CommandContext(s.ctx(), "cp", "--archive", "--sparse=never", "/proc/self/fd/3/.", s.Path("/disk"))
	restore.ExtraFiles = []*os.File{disk}
	out, err := restore.CombinedOutput()
	require.NoError(s.t, err, string(out))
}
