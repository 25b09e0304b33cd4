//go:build linux

package container

import (
	"fmt"
	"strings"

	"github.com/containerd/containerd/v2/pkg/cio"

	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
)

// relay is the logging script that containerd's shim runs. It copies descriptors 3 and 4 until both end,
// and closes 5 to signal that it is ready. It ignores SIGTERM, which arrives before the last lines are read.
const relay = `trap '' TERM; exec >>%s 2>/dev/null 5>&-
copy() { until cat || [ $? = 127 ]; do :; done; }
copy <&3 & copy <&4; wait`

// appendTo sends a container's output to the log through relay. The shim's own file logging stops at its
// first failed write, so a disk that was full once would leave the kubelet blocked on its output.
func appendTo(log kubeletlog.File) (cio.Creator, error) {
	file, err := log.Open()
	if err != nil {
		return nil, err
	}

	quoted := "'" + strings.ReplaceAll(file.Name(), "'", `'\''`) + "'"

	return cio.BinaryIO("/bin/sh", map[string]string{"-c": fmt.Sprintf(relay, quoted)}), file.Close()
}
