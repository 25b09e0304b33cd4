//go:build linux

package container

import (
	"context"
	"crypto/rand"
	"io"
	"strings"
	"sync"

	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/containerd/v2/pkg/oci"
)

const probePrefix = "probe-"

// probe runs an image's kubelet to its end, and returns its exit status once output has all it wrote.
func (d *daemon) probe(ctx context.Context, image string, args []string, spec oci.SpecOpts, output io.Writer) (int, error) {
	id := probePrefix + strings.ToLower(rand.Text()[:12])
	both := &lockedWriter{to: output}

	defer func() { _, _ = d.remove(ctx, id) }() // or else Prune does

	task, err := d.create(ctx, blueprint{id: id, image: image, args: args, spec: spec, output: cio.NewCreator(cio.WithStreams(nil, both, both))})
	if err != nil {
		return 0, err
	}

	streams := task.IO()

	defer func() {
		streams.Cancel()
		_ = streams.Close()
	}()

	exited, err := task.Wait(ctx)
	if err != nil {
		return 0, err
	}

	if err := task.Start(ctx); err != nil {
		return 0, err
	}

	status := <-exited
	if err := status.Error(); err != nil {
		return 0, err
	}

	_, err = task.Delete(ctx)

	return int(status.ExitCode()), err
}

type lockedWriter struct {
	mutex sync.Mutex
	to    io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()

	return w.to.Write(p)
}
