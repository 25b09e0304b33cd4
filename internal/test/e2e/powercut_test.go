//go:build linux && e2e && vm

package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// stopAtRename applies /root/node, and stops the daemon at the first step that does not match the regular
// expression $1. It prints a cut. $2 has more options for strace.
//
// Steps go by name and not by number, because some changes have no canary pod.
//
// strace holds the daemon after each rename, and a stopped strace never lets it go. Syncing another
// file then commits the rename, as any other program on the host might. That is the worst case for a
// file whose data was not synced.
const stopAtRename = `cd /run; rm -f trace; mkfifo trace; exec 3<> trace
daemon=$(systemctl show --value --property MainPID keelson)
strace -f -qq -b execve -p $daemon -o trace -e signal=none -e trace=renameat,fsync -e inject=renameat:delay_exit=1s $2 &> strace.log &
tracer=$!; echo $tracer > strace.pid
while grep -qs 'TracerPid:.0$' /proc/$daemon/task/*/status; do kill -0 $tracer; done
{ keelson apply -f /root/node && echo acknowledged >&3 || echo failed >&3; } &> apply.log &
declare -A writes
record= committed=false
while read -r line <&3; do
	case $line in
	acknowledged) echo $line - true; exit ;;
	failed) cat apply.log; exit 1 ;;
	*/.probe*) ;;
	*'renameat('*) file=$(cut -d'"' -f4 <<< "$line") ;;&
	*DELAYED*)
		[[ $file = "$record" ]] && committed=true
		[[ $file = */revisions/* ]] && record=$file
		name=${file//[0-9]/}
		writes[$name]=$((${writes[$name]:-0} + 1))
		step=$name:${writes[$name]}
		[[ $step =~ ^($1)$ ]] && continue
		kill -STOP $tracer; date > /other; sync /other
		echo $step $file $committed
		exit ;;
	esac
done`

const acknowledged = "acknowledged"

// cut says where the power was cut.
type cut struct {
	// step is acknowledged, or a file's name without digits, and how often the change had replaced that file.
	step, file string
	// committed is set once the revision's record was written for the second time.
	committed bool
}

// powerCuts changes one number in two files, so that a mixture of two revisions would show.
type powerCuts struct {
	*node

	number int
	// a and b are the two patches, as formats for the number.
	a, b string
}

func newPowerCuts(t *testing.T, a, b string) *powerCuts {
	p := &powerCuts{node: newNode(t, sandbox.HostOptions{Name: "power"}), number: 50, a: a, b: b}
	require.True(t, p.IsGuest(), "only a guest loses unwritten pages")

	p.writeNumber("/etc/keelson", p.number)
	p.join()
	p.sh("cp -r /etc/keelson /root/node")

	return p
}

func (p *powerCuts) writeNumber(dir string, number int) {
	p.putFile(dir+"/patches/a.yaml", fmt.Sprintf(p.a, number))
	p.putFile(dir+"/patches/b.yaml", fmt.Sprintf(p.b, number))
}

// cutAfter cuts the power during a change to the next number, at the first step that does not match skipped.
// On a host that is not a guest it kills only the daemon.
// It also returns the files that are damaged or lack an acknowledged change after the boot.
func (p *powerCuts) cutAfter(skipped string, next int, straceOptions string) (where cut, lost string) {
	p.writeNumber("/root/node", next)

	if p.IsGuest() {
		// By default, ext4 itself writes a file's data before it replaces another file. Other file systems do not.
		p.sh("sync; mount -o remount,noauto_da_alloc /")
	}

	out, err := p.Run(p.ctx(), "bash", "-euc", stopAtRename, "bash", skipped, straceOptions)
	require.NoError(p.t, err, out)

	if p.IsGuest() {
		p.must(p.Reboot(p.ctx()))
	} else {
		p.sh("kill -KILL %d $(cat /run/strace.pid)", p.agentPID())
		p.prints("systemctl is-active "+rig.Unit, "failed")
	}

	_, err = fmt.Sscan(out, &where.step, &where.file, &where.committed)
	require.NoError(p.t, err, out)

	lost = p.sh("find /etc/keelson /etc/kubernetes /var/lib/keelson -name logs -prune -o -type f -empty ! -name '.*' ! -name lock ! -name events.jsonl -print")

	if where.step == acknowledged {
		lost += p.sh("grep -L ': %d' /etc/keelson/patches/[ab].yaml || true", next)
	}

	return where, lost
}

func TestAPowerCutAtEachStepOfACommit(t *testing.T) {
	t.Parallel()

	p := newPowerCuts(t, underKubelet("extraConfig: {maxPods: %d}"), underKubelet("extraConfig: {podsPerCore: %d}"))

	var steps []string

	for !slices.Contains(steps, acknowledged) {
		next := 51 + len(steps)
		where, lost := p.cutAfter(strings.Join(steps, "|"), next, "")
		steps = append(steps, where.step)

		t.Logf("The power was cut at %s; the change was committed: %t", where.step, where.committed)
		require.Empty(t, lost)

		p.start()
		p.healthy()

		if where.committed {
			p.number = next
		}

		require.Equal(t, "2", p.sh("grep -l ': %d' /etc/keelson/patches/[ab].yaml | wc -l", p.number))
		assert.Len(t, p.kubelets(), 1)
		p.serves(p.Name, func(c *v1beta1.KubeletConfiguration) bool {
			return int(c.MaxPods) == p.number && int(c.PodsPerCore) == p.number
		})
	}

	assert.Subset(t, steps, []string{"/etc/kubernetes/kubelet.yaml:1", "/etc/keelson/patches/a.yaml:1", "/etc/keelson/patches/b.yaml:1"})
}

// This is the control for the test above: the same check fails if the daemon's fsync calls do nothing.
func TestAPowerCutLosesFilesWithoutFsync(t *testing.T) {
	t.Parallel()

	// These changes need no canary pod. Unmounting a container's overlay syncs the whole file system.
	p := newPowerCuts(t, "machine: {nodeAnnotations: {example.com/a: %d}}", "machine: {nodeAnnotations: {example.com/b: %d}}")

	const noFsync, noStep, everyStep = "-e inject=fsync:retval=0", "none", ".*"

	where, lost := p.cutAfter(noStep, 51, noFsync)
	assert.Contains(t, lost, where.file)

	p.sh("rm %s", where.file)
	p.start()
	p.healthy()

	_, lost = p.cutAfter(everyStep, 52, noFsync)
	assert.Contains(t, lost, "/etc/keelson/patches/b.yaml")
}
