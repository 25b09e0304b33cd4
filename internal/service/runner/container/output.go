//go:build linux

package container

import (
	"fmt"
	"strings"

	"github.com/containerd/containerd/v2/pkg/cio"

	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
)

// relay is what containerd's shim runs to take a container's output, from descriptors 3 and 4, until
// both end. Closing 5 says that it is ready, and SIGTERM comes before the last lines have been read.
const relay = `trap '' TERM; exec >>%s 2>/dev/null 5>&-
copy() { until cat || [ $? = 127 ]; do :; done; }
copy <&3 & copy <&4; wait`

// appendTo does not use the shim's own copying to a file. That gives up for good at its first failed
// write, so that a disk which was once full would leave the kubelet blocked on its output.
func appendTo(log kubeletlog.File) (cio.Creator, error) {
	file, err := log.Open()
	if err != nil {
		return nil, err
	}

	quoted := "'" + strings.ReplaceAll(file.Name(), "'", `'\''`) + "'"

	return cio.BinaryIO("/bin/sh", map[string]string{"-c": fmt.Sprintf(relay, quoted)}), file.Close()
}
