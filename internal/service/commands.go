package service

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"
)

// Command is an operator's instruction to the supervisor.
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
)

// Request is a command whose sender waits for the result.
type Request struct {
	command Command
	err     error
	done    chan struct{}
}

// Done lets Send return. The controller calls it after publishing the Service.
func (r *Request) Done() { close(r.done) }

// commandQueue passes commands to Sync, one at a time.
type commandQueue struct {
	// lock guards reservedFor, and is held for the whole of a Send.
	lock        *semaphore.Weighted
	reservedFor string
	pending     chan *Request
	wakeups     wakeups
}

// Send returns once the Service shows the command's first effect. After an error, the command never takes effect.
func (q *commandQueue) Send(ctx context.Context, command Command) error {
	if err := q.lock.Acquire(ctx, 1); err != nil {
		return err
	}

	defer q.lock.Release(1)

	if q.reservedFor != "" && command != Start && command != Resume {
		return fmt.Errorf("cannot %s now: %s", command, q.reservedFor)
	}

	request := &Request{command: command, done: make(chan struct{})}
	q.pending <- request

	q.wakeups.notify()

	select {
	case <-request.done:
	case <-ctx.Done():
		if withdrawn := q.NextRequest(); withdrawn != nil {
			return ctx.Err()
		}

		<-request.done // it is already being executed
	}

	return request.err
}

// Reserve makes Send refuse, with this reason, the commands that would look like a change's failure
// or block its rollback. It returns once earlier commands are in effect. An empty reason ends the reservation.
func (q *commandQueue) Reserve(reason string) {
	_ = q.lock.Acquire(context.Background(), 1) // it fails only when its context ends
	defer q.lock.Release(1)

	q.reservedFor = reason
}

// NextRequest takes the pending request, or returns nil. Pass it to Sync, and then call its Done.
func (q *commandQueue) NextRequest() *Request {
	select {
	case request := <-q.pending:
		return request
	default:
		return nil
	}
}
