package doctor

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// listener is a TCP socket. Its holder's pid is 0 if that is out of sight.
type listener struct {
	address netip.AddrPort
	inode   string

	pid     int
	program string
	ours    bool
}

// listensOn returns the addresses that the kubelet binds.
func (s *subject) listensOn() []netip.AddrPort {
	var wanted []netip.AddrPort

	add := func(host string, port int32) {
		if address, err := netip.ParseAddr(host); err == nil && port != 0 {
			wanted = append(wanted, netip.AddrPortFrom(address.Unmap(), uint16(port)))
		}
	}

	if isTrue(s.settings.EnableServer) {
		add(s.settings.Address, s.settings.Port)
	}

	if s.settings.HealthzPort != nil {
		add(s.settings.HealthzBindAddress, *s.settings.HealthzPort)
	}

	add(s.settings.Address, s.settings.ReadOnlyPort)

	return wanted
}

func clash(a, b netip.AddrPort) bool {
	return a.Port() == b.Port() && (a.Addr() == b.Addr() || a.Addr().IsUnspecified() || b.Addr().IsUnspecified())
}

// ports reads the kernel's tables. To bind a port, even for a moment, could stop a kubelet that is starting.
func (e *exam) ports() verdict {
	var rivals []listener

	wanted := e.listensOn()

	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		listeners, err := e.listeners(table)
		if err != nil && !absent(err) {
			return unknown(err)
		}

		for _, l := range listeners {
			if slices.ContainsFunc(wanted, func(address netip.AddrPort) bool { return clash(address, l.address) }) {
				rivals = append(rivals, e.withHolder(l))
			}
		}
	}

	return judgePorts(rivals, os.Geteuid() == 0)
}

// listeners stops at the first connection: they come after the listeners, and can be very many.
func (m machine) listeners(table string) ([]listener, error) {
	const localAddress, state, inode, listening = 1, 3, 9, "0A"

	rows, err := os.Open(m.root + table)
	if err != nil {
		return nil, err
	}

	defer func() { _ = rows.Close() }()

	var found []listener

	scanner := bufio.NewScanner(rows)
	for scanner.Scan(); scanner.Scan(); {
		words := strings.Fields(scanner.Text())
		if len(words) <= inode || words[state] != listening {
			break
		}

		found = append(found, listener{address: kernelAddress(words[localAddress]), inode: words[inode]})
	}

	return found, scanner.Err()
}

// kernelAddress reads ADDRESS:PORT in hexadecimal, where the address is 32-bit words in the CPU's order.
func kernelAddress(text string) netip.AddrPort {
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

// withHolder tries the agent's kubelet first, so that a healthy node never searches all processes.
func (e *exam) withHolder(l listener) listener {
	for _, process := range []string{strconv.Itoa(e.Service.PID), "[0-9]*"} {
		for _, descriptor := range e.glob("/proc/" + process + "/fd/*") {
			if target, _ := os.Readlink(e.root + descriptor); target != "socket:["+l.inode+"]" {
				continue
			}

			dir := path.Dir(path.Dir(descriptor))
			l.pid, _ = strconv.Atoi(path.Base(dir))
			l.program, _ = e.read(dir + "/comm")

			// A kubelet outlives its agent, which leaves this mark on it.
			environment, _ := e.read(dir + "/environ")
			l.ours = l.pid == e.Service.PID || strings.Contains("\x00"+environment, "\x00KEELSON_OWNER=")

			return l
		}
	}

	// It may have closed since the table was read, as at each restart of the kubelet.
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		if now, _ := e.listeners(table); slices.Contains(now, l) {
			return l
		}
	}

	return listener{ours: true}
}

func judgePorts(rivals []listener, root bool) verdict {
	var v verdict

	for _, l := range rivals {
		holder := fmt.Sprintf("%s (pid %d)", l.program, l.pid)
		if l.pid == 0 {
			holder = "a process outside this container"
		}

		switch {
		case l.ours:
		case l.pid == 0 && !root:
			v = append(v, skipped("only root can tell who listens on %s", l.address).fix(asRoot)...)
		case l.program == "kubelet":
			v = append(v, failed("%s is taken by another %s", l.address, holder).fix("stop it: `systemctl disable --now kubelet`")...)
		default:
			v = append(v, failed("%s is taken by %s", l.address, holder).fix("stop that program, or move it to another port")...)
		}
	}

	return v.orOK("no other program has the kubelet's ports")
}
