package server

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/membership"
)

func (n *nodeService) Events(request *keelsonv1.EventsRequest, stream grpc.ServerStreamingServer[keelsonv1.EventsResponse]) error {
	query := eventlog.Query{Follow: request.GetFollow()}
	if request.GetSince() != nil {
		query.Since = request.GetSince().AsTime()
	}

	return n.Timeline.Read(stream.Context(), query, func(e eventlog.Event) error { return stream.Send(e.Proto()) })
}

// order is an operator's command in the timeline. The zero value records nothing, for a dry run.
type order struct {
	timeline        *eventlog.Log
	author, command string
}

// recordOrder records a command before it is executed, so that it comes before its effects.
func (n *nodeService) recordOrder(ctx context.Context, why eventlog.Reason, command string) order {
	o := order{n.Timeline, callerOf(ctx).name, "`keelson " + command + "`"}
	o.timeline.Record(eventlog.Event{Reason: why, Author: o.author, Message: o.author + " ran " + o.command})

	return o
}

// check records a failure, and returns it.
func (o order) check(err error) error {
	if err != nil {
		o.timeline.Record(eventlog.Event{
			Severity: eventlog.Warning, Reason: eventlog.RequestFailed, Author: o.author, Message: o.command + " failed: " + status.Convert(err).Message(),
		})
	}

	return err
}

// finish is check for a command that takes a while, so it records a success too.
func (o order) finish(err error) error {
	if err == nil {
		o.timeline.Record(eventlog.Event{Reason: eventlog.RequestCompleted, Author: o.author, Message: o.command + " has completed"})
	}

	return o.check(err)
}

func (o order) finishWith(result membership.Result) {
	var err error
	if result.Outcome != apply.Applied && result.Outcome != apply.Unchanged {
		err = errors.New(result.Message)
	}

	_ = o.finish(err)
}
