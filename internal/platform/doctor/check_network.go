package doctor

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/keelson-project/keelson/internal/plan"
)

// listener is a listening TCP socket.
type listener struct {
	address netip.AddrPort
	inode   string
}

// checkPorts reads the kernel's socket tables. Binding a port, even briefly, could make a starting kubelet fail.
func checkPorts(c *checker) findings {
	listeners, err := readListeners(c.host)
	if err != nil {
		return skippedBy(err)
	}

	var found findings

	wanted := c.Listeners()

	for _, l := range listeners {
		if slices.ContainsFunc(wanted, l.conflictsWith) {
			found = append(found, checkPortOwner(c, l)...)
		}
	}

	return found.orOK("no other program uses the kubelet's ports")
}

func (l listener) conflictsWith(address string) bool {
	other, _ := netip.ParseAddrPort(address)
	a, b := l.address.Addr(), other.Addr().Unmap()

	return l.address.Port() == other.Port() && (a == b || a.IsUnspecified() || b.IsUnspecified())
}

// checkPortOwner returns nil if the socket belongs to Keelson's kubelet.
func checkPortOwner(c *checker, l listener) findings {
	owns := func(process procfs.Proc) bool {
		targets, _ := process.FileDescriptorTargets()

		return slices.Contains(targets, "socket:["+l.inode+"]")
	}

	// Try the agent's kubelet first, so that a healthy node never searches all processes.
	if kubelet, err := readProc(c.host, func(proc procfs.FS) (procfs.Proc, error) { return proc.Proc(c.service.PID) }); err == nil && owns(kubelet) {
		return nil
	}

	pid, program := 0, ""

	// Any process is a candidate for the socket's owner, unless one shows the socket among its files.
	candidates, _ := readProc(c.host, procfs.FS.AllProcs)
	if i := slices.IndexFunc(candidates, owns); i >= 0 {
		owner := candidates[i]

		// The kubelet can outlive the agent, which sets this variable in its environment.
		environment, _ := owner.Environ()
		if slices.ContainsFunc(environment, func(variable string) bool { return strings.HasPrefix(variable, "KEELSON_OWNER=") }) {
			return nil
		}

		program, _ = owner.Comm()
		pid, candidates = owner.PID, procfs.Procs{owner}
	}

	if i := slices.IndexFunc(candidates, isExitingKubelet); i >= 0 {
		return skipped("a kubelet that is exiting (pid %d) may still hold %s", candidates[i].PID, l.address).
			fix("if it does not exit, look for a disk or network mount that does not respond")
	}

	// The socket may have closed since the table was read, as it does at each kubelet restart.
	// This comes last, so that it also covers a kubelet that finished exiting during the steps above.
	if current, err := readListeners(c.host); err == nil && !slices.Contains(current, l) {
		return nil
	}

	return portInUse(l.address, pid, program, os.Geteuid() == 0)
}

// isExitingKubelet reports whether the process may have sockets open after /proc has stopped showing its
// environment and its files. The sockets close when its last thread exits, which leaves a zombie with one thread.
func isExitingKubelet(process procfs.Proc) bool {
	const exiting = 0x4 // PF_EXITING

	stat, err := process.Stat()

	return err == nil && strings.HasPrefix(stat.Comm, "kubelet") && stat.Flags&exiting != 0 && (stat.State != "Z" || stat.NumThreads > 1)
}

// portInUse takes a pid of 0 for an owner that is not visible in /proc.
func portInUse(address netip.AddrPort, pid int, program string, isRoot bool) findings {
	owner := fmt.Sprintf("%s (pid %d)", program, pid)

	switch {
	case pid == 0 && !isRoot:
		return skipped("only root can see which process listens on %s", address).fix(runAsRoot)
	case pid == 0:
		owner = "a process outside this container"
	case program == "kubelet":
		return failed("%s is in use by another %s", address, owner).fix("stop it: `systemctl disable --now kubelet`")
	}

	return failed("%s is in use by %s", address, owner).fix("stop that program, or move it to another port")
}

// readListeners stops at the first connection in each table: connections follow the listeners, and
// there can be very many. procfs would parse them all.
func readListeners(h hostFS) ([]listener, error) {
	const localAddress, state, inode, listening = 1, 3, 9, "0A"

	var listeners []listener

	for _, name := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, err := os.Open(h.root + name)
		if isNotExist(err) {
			continue
		} else if err != nil {
			return nil, err
		}

		scanner := bufio.NewScanner(table)
		scanner.Scan() // the header

		for scanner.Scan() {
			fields := strings.Fields(scanner.Text())
			if len(fields) <= inode || fields[state] != listening {
				break
			}

			listeners = append(listeners, listener{parseKernelAddress(fields[localAddress]), fields[inode]})
		}

		if err := errors.Join(scanner.Err(), table.Close()); err != nil {
			return nil, err
		}
	}

	return listeners, nil
}

// parseKernelAddress parses a hexadecimal ADDRESS:PORT, whose address is 32-bit words in native byte order.
func parseKernelAddress(text string) netip.AddrPort {
	digits, portDigits, _ := strings.Cut(text, ":")

	var bytes []byte

	for ; len(digits) >= 8; digits = digits[8:] {
		word, _ := strconv.ParseUint(digits[:8], 16, 32)
		bytes = binary.NativeEndian.AppendUint32(bytes, uint32(word))
	}

	address, _ := netip.AddrFromSlice(bytes)
	port, _ := strconv.ParseUint(portDigits, 16, 16)

	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}

func checkNodeIP(c *checker) findings {
	if len(c.NodeIPs()) == 0 {
		return ok("the kubelet chooses its own address")
	}

	assigned, err := net.InterfaceAddrs()
	if err != nil {
		return unreadableHost(fmt.Errorf("list the host's addresses: %w", err))
	}

	var found findings

	for _, address := range c.NodeIPs() {
		switch {
		case slices.ContainsFunc(assigned, func(cidr net.Addr) bool { return strings.HasPrefix(cidr.String(), address.String()+"/") }):
		case address.String() == plan.PlaceholderAddress:
			// Planning found no address. The agent waits for one, so this does not block a change.
			found = append(found, failed("no address on this host is usable as the node IP").fix("add an address, or change machine.kubelet.nodeIP.validSubnets")...)
		default:
			found = append(found, blocking(c.Key("node-ip"), "%s is not assigned to any interface on this host", address).
				fix("add the address, or remove node-ip from extraArgs to let Keelson choose one")...)
		}
	}

	return found.orOK("the host has %s", c.Flag("node-ip"))
}
