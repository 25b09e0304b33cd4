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
func (s *settings) prepareJournal(ctx context.Context, node *daemon) func() {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return func() {}
	}

	forwarder := journal.New(s.stateDir, node.Secrets.Text, s.logger)

	return func() {
		// Until the first spec exists, there is no log to copy, and no secret is known.
		if !node.launched {
			spec, err := node.State.WatchFor(ctx, k8s.NewKubeletSpec(k8s.KubeletSpecSpec{}).Metadata(), state.WithEventTypes(state.Created))
			if err != nil {
				return
			}

			node.Secrets.Learn(spec)
		}

		forwarder.Run(ctx)
	}
}
