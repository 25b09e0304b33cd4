package service

import (
	"context"
	"errors"
	"fmt"

	"github.com/siderolabs/gen/channel"
	"golang.org/x/sync/semaphore"

	"github.com/keelson-project/keelson/internal/platform/fsutil"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

// Command is an instruction to the supervisor, from an operator or from another part of the agent.
type Command string

// The commands.
const (
	Start   Command = "start"
	Stop    Command = "stop"
	Restart Command = "restart"
	Pause   Command = "pause"
	Resume  Command = "resume"
	// Forget clears all record of earlier kubelets. Send it once the kubelet has stopped and its spec is deleted.
	Forget Command = "forget"
	// Reregister restarts a running kubelet whose Node was deleted, because a kubelet registers only when it starts.
	// Unlike Restart, it works while commands are blocked, and it does not end a stop or a backoff.
	Reregister Command = "reregister"
)

// request is a command whose sender waits for the result. Sync closes done after publishing the Service.
type request struct {
	command Command
	err     error
	done    chan struct{}
}

// commandQueue passes commands to Sync, one at a time.
type commandQueue struct {
	// lock guards reservedFor, and is held for the whole of a Send.
	lock        *semaphore.Weighted
	reservedFor string
	pending     chan *request
	wakeups     wakeups
}

// Send returns once the Service shows the command's first effect. After an error, the command never takes effect.
func (q *commandQueue) Send(ctx context.Context, command Command) error {
	if err := q.lock.Acquire(ctx, 1); err != nil {
		return err
	}

	defer q.lock.Release(1)

	if q.reservedFor != "" && command != Start && command != Resume && command != Reregister {
		return fmt.Errorf("cannot %s now: %s", command, q.reservedFor)
	}

	request := &request{command: command, done: make(chan struct{})}
	q.pending <- request

	q.wakeups.notify()

	select {
	case <-request.done:
	case <-ctx.Done():
		if withdrawn := q.takeRequest(); withdrawn != nil {
			return ctx.Err()
		}

		<-request.done // it is already being executed
	}

	return request.err
}

// BlockCommands makes Send refuse, with this reason, the commands that would look like a change's failure
// or block its rollback. It returns once earlier commands are in effect. An empty reason unblocks them.
func (q *commandQueue) BlockCommands(reason string) {
	_ = q.lock.Acquire(context.Background(), 1) // it fails only when its context ends
	defer q.lock.Release(1)

	q.reservedFor = reason
}

// takeRequest returns nil if none is pending.
func (q *commandQueue) takeRequest() *request {
	request, _ := channel.TryRecv(q.pending)

	return request
}

// refusal returns why a command cannot be executed now, or nil.
func (m *lifecycle) refusal(command Command, reattachErr error) error {
	switch {
	case reattachErr != nil && command != Pause && command != Resume: // the others need to know whether a kubelet runs
		return fmt.Errorf("cannot %s now: %w", command, reattachErr)
	case command == Reregister && m.store.Paused():
		return errors.New("the node is paused")
	case (command == Restart || command == Reregister) && m.kubelet != nil && m.desired.launch == nil:
		return errors.New("cannot restart now: the agent has no settings to start the kubelet with; " +
			"if the node is paused, run `keelson resume`, otherwise see `keelson status`")
	default:
		return nil
	}
}

func (m *lifecycle) execute(step *reconcile.Step, command Command, reattachErr error) error {
	if err := m.refusal(command, reattachErr); err != nil {
		return err
	}

	step.Logger.Info(string(command) + " requested")

	switch command {
	case Pause:
		m.store.overrides.Paused = true

		if m.current != nil {
			m.desired = target{m.current, m.desired.revisionOf(m.current)}
		}
	case Resume:
		m.store.overrides.Paused = false
	case Stop:
		m.store.overrides.StoppedInBoot = m.store.BootID()
	case Start, Restart:
		m.store.overrides.StoppedInBoot, m.backoff = "", restartBackoff{}
		m.fire(startRequested)

		if command == Restart {
			m.stop(step, restartNeeded, errors.New("an operator restarted it"))
		}
	case Reregister:
		m.stop(step, restartNeeded, errors.New("its Node was deleted"))
	case Forget:
		m.store.overrides, m.history = overrides{}, history{}
		m.fire(startRequested)

		if err := fsutil.Remove(m.store.launchFile); err != nil {
			step.Warn(err.Error())
		}
	}

	return nil
}
