//go:build linux

package heap

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// mapping is a range of this process's addresses.
type mapping struct{ start, end uintptr }

// releaseProgram unmaps the pages of the program's code and constants, and makes them the first to be reclaimed.
// Most are used only by the start or by a change. They stay in the page cache until the kernel needs the memory,
// so using one again normally reads nothing from the disk.
func releaseProgram() {
	// Without these, the pages stay mapped.
	smaps, _ := os.ReadFile("/proc/self/smaps")
	program, _ := os.Readlink("/proc/self/exe")

	for _, m := range unmodified(string(smaps), program) {
		for _, advice := range []uintptr{unix.MADV_COLD, unix.MADV_DONTNEED} {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.start, m.end-m.start, advice)
		}
	}
}

// unmodified returns the read-only mappings of the program in which no page differs from the file. MADV_DONTNEED
// would discard such a difference: a relocation in a position-independent build, or a debugger's breakpoint.
// Any other file could be unmapped in the meantime, and its addresses reused for data.
func unmodified(smaps, program string) (found []mapping) {
	var (
		current      mapping
		readOnlyFile bool
	)

	for line := range strings.Lines(smaps) {
		switch fields := strings.Fields(line); {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"): // addresses, permissions, offset, device, inode
			_, err := fmt.Sscanf(fields[0], "%x-%x", &current.start, &current.end)
			readOnlyFile = err == nil && strings.HasPrefix(fields[1], "r-") && strings.HasSuffix(line, " "+program+"\n") && program != ""
		case readOnlyFile && len(fields) > 1 && fields[0] == "Anonymous:" && fields[1] == "0":
			found = append(found, current)
		}
	}

	return found
}
