//go:build linux && e2e && vm

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// stopAtRename applies /root/node, and stops the daemon once it has replaced $1 files. It prints the
// last of them, or "acknowledged" if the change is complete before then. $2 has more options for strace.
//
// strace holds the daemon after each rename, and a stopped strace never lets it go. Syncing another
// file then commits the rename, as any other program on the host might. That is the worst case for a
// file whose data was not synced.
const stopAtRename = `cd /run; rm -f trace; mkfifo trace; exec 3<> trace
daemon=$(systemctl show --value --property MainPID keelson)
strace -f -qq -b execve -p $daemon -o trace -e signal=none -e trace=renameat,fsync -e inject=renameat:delay_exit=1s $2 &> strace.log &
tracer=$!
while grep -qs 'TracerPid:.0$' /proc/$daemon/task/*/status; do kill -0 $tracer; done
{ keelson apply -f /root/node && echo acknowledged >&3 || echo failed >&3; } &> apply.log &
left=$1
while read -r line <&3; do
	case $line in
	acknowledged) echo $line; exit ;;
	failed) cat apply.log; exit 1 ;;
	*/.probe*) ;;
	*'renameat('*) file=$(cut -d'"' -f4 <<< "$line") ;;&
	*DELAYED*) if ((--left == 0)); then kill -STOP $tracer; date > /other; sync /other; echo $file; exit; fi ;;
	esac
done`

// powerCuts changes one number in two files, so that a mixture of two revisions would show.
type powerCuts struct {
	*node

	number int
}

func newPowerCuts(t *testing.T) *powerCuts {
	p := &powerCuts{node: newNode(t, sandbox.HostOptions{Name: "power"}), number: 50}
	require.True(t, p.IsGuest(), "only a guest loses unwritten pages")

	p.writeNumber("/etc/keelson", p.number)
	p.join()
	p.sh("cp -r /etc/keelson /root/node")

	return p
}

func (p *powerCuts) writeNumber(dir string, number int) {
	p.putFile(dir+"/patches/a.yaml", underKubelet(fmt.Sprintf("extraConfig: {maxPods: %d}", number)))
	p.putFile(dir+"/patches/b.yaml", underKubelet(fmt.Sprintf("extraConfig: {podsPerCore: %d}", number)))
}

// cutAt cuts the power at a step of a change to the next number. It returns where that was, and the
// files that are damaged or lack an acknowledged change after the boot.
func (p *powerCuts) cutAt(step, next int, straceOptions string) (where, lost string) {
	p.writeNumber("/root/node", next)

	// By default, ext4 itself writes a file's data before it replaces another file. Other file systems do not.
	p.sh("sync; mount -o remount,noauto_da_alloc /")

	out, err := p.Run(p.ctx(), "bash", "-euc", stopAtRename, "bash", fmt.Sprint(step), straceOptions)
	require.NoError(p.t, err, out)
	p.must(p.Reboot(p.ctx()))

	where = strings.TrimSpace(out)
	lost = p.sh("find /etc/keelson /etc/kubernetes /var/lib/keelson -name logs -prune -o -type f -empty ! -name '.*' ! -name lock -print")

	if where == "acknowledged" {
		lost += p.sh("grep -L ': %d' /etc/keelson/patches/[ab].yaml || true", next)
	}

	return where, lost
}

func TestAPowerCutAtEachStepOfACommit(t *testing.T) {
	t.Parallel()

	p := newPowerCuts(t)

	var (
		steps []string
		kept  bool
	)

	for where := ""; where != "acknowledged"; steps = append(steps, where) {
		var lost string

		next := 51 + len(steps)
		where, lost = p.cutAt(len(steps)+1, next, "")
		require.Empty(t, lost, "after a power cut at %s", where)

		p.start()
		p.healthy()

		if p.sh("grep -l ': %d' /etc/keelson/patches/[ab].yaml || true", next) != "" {
			p.number, kept = next, true
		}

		t.Logf("Step %d, %s: the change was kept: %t", len(steps)+1, where, kept)
		require.Equal(t, kept, p.number == next, "a change that an earlier step had committed was lost")
		assert.Equal(t, "2", p.sh("grep -l ': %d' /etc/keelson/patches/[ab].yaml | wc -l", p.number))
		assert.Len(t, p.kubelets(), 1)
		p.serves(p.Name, func(c *v1beta1.KubeletConfiguration) bool {
			return int(c.MaxPods) == p.number && int(c.PodsPerCore) == p.number
		})
	}

	assert.Subset(t, steps, []string{"/etc/kubernetes/kubelet.yaml", "/etc/keelson/patches/a.yaml", "/etc/keelson/patches/b.yaml"})
}

// This is the control for the test above: the same check fails if the daemon's fsync calls do nothing.
func TestAPowerCutLosesFilesWithoutFsync(t *testing.T) {
	t.Parallel()

	p := newPowerCuts(t)

	const noFsync, lastStep = "-e inject=fsync:retval=0", 1000

	where, lost := p.cutAt(1, 51, noFsync)
	assert.Contains(t, lost, where)

	p.sh("rm %s", where)
	p.start()
	p.healthy()

	_, lost = p.cutAt(lastStep, 52, noFsync)
	assert.Contains(t, lost, "/etc/keelson/patches/b.yaml")
}
