//go:build linux && e2e

package e2e_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-project/keelson/pkg/kubelet"
)

// watch polls a host from outside, for invariants that must hold at every moment.
// Holding its lock pauses the polling.
type watch struct {
	sync.Mutex

	node *node
	// kubeletSizes are the sizes of complete binaries, and configEnd is the last line of a complete kubelet config.
	kubeletSizes []int64
	configEnd    []byte

	seen      map[int]bool
	violation error
}

func startWatch(n *node, kubeletSizes []int64) *watch {
	w := &watch{node: n, kubeletSizes: kubeletSizes, configEnd: []byte(n.sh("tail -1 %s", kubelet.ConfigPath) + "\n"), seen: map[int]bool{}}

	var looking sync.WaitGroup

	n.t.Cleanup(looking.Wait)

	for interval, look := range map[time.Duration]func() error{20 * time.Millisecond: w.oneKubelet, 100 * time.Millisecond: w.wholeFiles} {
		looking.Go(func() {
			for tick := time.Tick(interval); n.t.Context().Err() == nil; <-tick {
				w.Lock()
				w.violation = cmp.Or(w.violation, look())
				w.Unlock()
			}
		})
	}

	return w
}

// firstError returns the first violation. It also fails if the watch has not seen the running kubelet.
func (w *watch) firstError(pid int) error {
	w.Lock()
	defer w.Unlock()

	err := cmp.Or(w.violation, w.oneKubelet(), w.wholeFiles())
	if err == nil && !w.seen[pid] {
		err = fmt.Errorf("the watch has not seen the kubelet %d", pid)
	}

	return err
}

func (w *watch) kubeletsSeen() int {
	w.Lock()
	defer w.Unlock()

	return len(w.seen)
}

func (w *watch) oneKubelet() error {
	proc := w.node.Path("/proc")
	entries, _ := os.ReadDir(proc)

	var pids []int

	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && isKubelet(proc, pid) {
			pids, w.seen[pid] = append(pids, pid), true
		}
	}

	// One may have exited, and the next one started, during the scan.
	if pids = slices.DeleteFunc(pids, func(pid int) bool { return !isKubelet(proc, pid) }); len(pids) > 1 {
		return fmt.Errorf("at %s the kubelets %v ran together", time.Now().Format(time.StampMilli), pids)
	}

	return nil
}

// isKubelet excludes a kubelet that validates a config, which has another config path, and a
// kubelet's child between fork and exec, which has one thread.
func isKubelet(proc string, pid int) bool {
	line, _ := os.ReadFile(fmt.Sprintf("%s/%d/cmdline", proc, pid))
	if program, args, _ := bytes.Cut(line, []byte{0}); !bytes.HasSuffix(program, []byte("kubelet")) || !bytes.Contains(args, []byte("--config="+kubelet.ConfigPath)) {
		return false
	}

	threads, _ := os.ReadDir(fmt.Sprintf("%s/%d/task", proc, pid))

	return len(threads) > 1
}

// wholeFiles leaves out hidden files, which is where writes are made, and those that the kubelet writes.
func (w *watch) wholeFiles() error {
	ends := func(end []byte) func([]byte) bool {
		return func(data []byte) bool { return bytes.HasSuffix(data, end) }
	}
	disk := os.DirFS(w.node.Path("/disk"))

	for pattern, whole := range map[string]func([]byte) bool{
		"etc/keelson/config.yaml":           ends([]byte(lastLine)),
		"etc/keelson/patches/[^.]*":         ends([]byte(lastLine)),
		kubelet.ConfigPath[1:]:              ends(w.configEnd),
		"etc/kubernetes/[^.]*kubeconfig*":   isKubeconfig,
		"etc/kubernetes/kubeconfig*":        isKubeconfig,
		"etc/kubernetes/pki/[^.]*.crt":      isPEM,
		"etc/kubernetes/manifests/[^.]*":    json.Valid,
		"var/lib/kubelet/pki/kubelet.[ck]*": isPEM,
		"var/lib/keelson/[^.]*.json":        json.Valid,
		"var/lib/keelson/revisions/[^.]*":   json.Valid,
	} {
		names, _ := fs.Glob(disk, pattern)

		for _, name := range names {
			if data, err := fs.ReadFile(disk, name); err == nil && !whole(data) {
				return fmt.Errorf("at %s /%s was half written: %q", time.Now().Format(time.StampMilli), name, data)
			}
		}
	}

	copies, _ := filepath.Glob(w.node.Path("/var/lib/keelson/kubelets") + "/*/kubelet")

	for _, name := range copies {
		if info, err := os.Stat(name); err == nil && !slices.Contains(w.kubeletSizes, info.Size()) {
			return fmt.Errorf("%s was half written: it had %d bytes", name, info.Size())
		}
	}

	return nil
}

func isPEM(data []byte) bool {
	block, rest := pem.Decode(data)

	return block != nil && (len(rest) == 0 || isPEM(rest))
}

func isKubeconfig(data []byte) bool {
	config, err := clientcmd.Load(data)

	return err == nil && len(config.Clusters) > 0 && len(config.AuthInfos) > 0
}
