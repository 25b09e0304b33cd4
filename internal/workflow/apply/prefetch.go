package apply

import (
	"context"

	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

// Prefetch has a node with no config copy the kubelet on PATH, which a first config most likely
// names, so that this need not wait for the copy. It returns once that has its turn.
func (l *Loop) Prefetch(ctx context.Context) {
	c := l.newChange(Request{})
	c.instead = func(ctx context.Context) {
		if l.good.Load() == nil && l.pending == nil {
			// Whatever is wrong, the first change finds too, and reports.
			_, _ = l.Kubelets.Pin(ctx, &machineconfig.Config{}, config.Pin{}, func(string) {})
		}
	}

	select {
	case l.requests <- c:
	case <-ctx.Done():
	}
}
