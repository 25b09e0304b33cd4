package agent

import (
	"context"
	"os"

	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/daemon/journal"
	"github.com/keelson-project/keelson/resources/k8s"
)

// prepareJournal returns the work of copying the kubelet's log to the journal, which only a daemon in a
// systemd unit does. Call it before the controllers run.
func (s *settings) prepareJournal(ctx context.Context, node *daemon) func() error {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return func() error { return nil }
	}

	// Without a last launch, no secret is known until the first spec exists.
	last, _ := node.Supervisor.LastLaunch()
	forwarder, known := journal.New(s.stateDir, node.Secrets.Text, s.logger), last != nil

	return func() error {
		forwarder.Run(ctx, func() {
			if known {
				return
			}

			if spec, err := node.State.WatchFor(ctx, k8s.NewKubeletSpec(k8s.KubeletSpecSpec{}).Metadata(), state.WithEventTypes(state.Created)); err == nil {
				node.Secrets.Learn(spec)
			}
		})

		return nil
	}
}
