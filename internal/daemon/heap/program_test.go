//go:build linux

package heap

import (
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyPagesThatEqualTheirFileAreReleased(t *testing.T) {
	assert.Equal(t, []mapping{{0x400000, 0x500000}, {0x500000, 0x600000}}, unmodified(`00400000-00500000 r-xp 00000000 08:01 7  /usr/bin/keelsond (deleted)
Rss:                 900 kB
Anonymous:             0 kB
VmFlags: rd ex mr mw me
00500000-00600000 r--p 00100000 08:01 7  /usr/bin/keelsond (deleted)
Anonymous:             0 kB
00600000-00700000 r--p 00200000 08:01 7  /usr/bin/keelsond (deleted)
Anonymous:            16 kB
00700000-00800000 rw-p 00300000 08:01 7  /usr/bin/keelsond (deleted)
Anonymous:             0 kB
7f000000-7f001000 r--s 00000000 08:01 8  /var/lib/other.db
Anonymous:             0 kB
7ffc0000-7ffc2000 r-xp 00000000 00:00 0  [vdso]
Anonymous:             0 kB
`, "/usr/bin/keelsond (deleted)"))
}

func TestReleasingTheProgramLowersItsResidentMemory(t *testing.T) {
	mapped := func() uint64 {
		self, err := procfs.Self()
		require.NoError(t, err)

		status, err := self.NewStatus()
		require.NoError(t, err)

		return status.RssFile + status.RssShmem
	}

	before := mapped()

	releaseProgram()
	assert.Less(t, mapped(), before)
}
