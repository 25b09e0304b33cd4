package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/platform/eventlog"
	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources/k8s"
)

func events(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "events",
		Short: "Show what has happened on the node",
		Long: "Show the node's timeline, oldest first: changes and who made them, rollbacks, commands, the kubelet's starts and exits, repairs,\n" +
			"and lost and regained contact. If keelsond is not running, root can still read it from the state directory.",
		Example: "  keelson events --since 12h\n  keelson events -f\n  keelson events -o json --node worker-1 --node worker-2",
		Args:    cobra.NoArgs,
	}
	follow := command.Flags().BoolP("follow", "f", false, "keep printing new events, even across a restart of the agent")
	since := addSince(command, "events")
	stateDir := command.Flags().String("state-dir", statedir.Default, "where to find the events if keelsond is not running")
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		peers, err := c.peers()
		if err != nil {
			return err
		}

		ctx, out := command.Context(), newEventPrinter(t, format.Name)
		readers, existing := make([]*eventReader, len(peers)), make([][]nodeEvent, len(peers))

		failure := each(ctx, t, peers, func(i int, agent *client.Client) (err error) {
			readers[i] = &eventReader{peer: peers[i], since: since.Time, several: len(peers) > 1}
			existing[i], err = readers[i].existing(ctx, t, agent, eventlog.In(*stateDir))

			return err
		})

		switch err := out.print(mergeByTime(existing)...); {
		case err != nil:
			return err
		case *follow && (failure == nil || len(peers) > 1): // an unreachable node does not hide the others
			return each(ctx, t, peers, func(i int, agent *client.Client) error { return readers[i].follow(ctx, out, agent) })
		case failure == nil && !out.started:
			t.Notef("No events found.")
		}

		return failure
	}

	return command
}

// nodeEvent is an event to print. node is set if there are several nodes.
type nodeEvent struct {
	*keelsonv1.EventsResponse

	node string
}

// mergeByTime leaves the events of a single node in their true order, which differs if its clock was set back.
func mergeByTime(byNode [][]nodeEvent) []nodeEvent {
	all := slices.Concat(byNode...)
	if len(byNode) > 1 {
		slices.SortStableFunc(all, func(a, b nodeEvent) int { return a.GetTime().AsTime().Compare(b.GetTime().AsTime()) })
	}

	return all
}

// eventReader reads one node's events, each of them once.
type eventReader struct {
	peer    peer
	since   time.Time
	several bool
	// last is the last event that was read, and newest the latest time of any.
	last   *keelsonv1.EventsResponse
	newest time.Time
}

// stream calls emit with the events that it has not had yet.
func (r *eventReader) stream(ctx context.Context, agent *client.Client, follow bool, emit func(nodeEvent) error) error {
	request := &keelsonv1.EventsRequest{Follow: follow}
	if !r.since.IsZero() {
		request.Since = timestamppb.New(r.since)
	}

	// The numbers start again if the file is removed while the agent is down, so the times count too.
	seen, seenUntil := r.last.GetSequence(), r.newest

	for e, err := range agent.Events(ctx, request) {
		if err == nil && (e.GetSequence() > seen || e.GetTime().AsTime().After(seenUntil)) {
			err = emit(r.accept(e))
		}

		if err != nil {
			return err
		}
	}

	return nil
}

func (r *eventReader) accept(e *keelsonv1.EventsResponse) nodeEvent {
	if r.last = e; e.GetTime().AsTime().After(r.newest) {
		r.newest = e.GetTime().AsTime()
	}

	if r.several {
		return nodeEvent{e, r.peer.address}
	}

	return nodeEvent{e, ""}
}

// existing falls back on the file if the local agent is down.
func (r *eventReader) existing(ctx context.Context, t *term.Term, agent *client.Client, file eventlog.File) (found []nodeEvent, _ error) {
	err := r.peer.translate(ctx, agent, r.stream(ctx, agent, false, func(e nodeEvent) error { found = append(found, e); return nil }))
	down := agentDown(err)
	if _, missing := os.Stat(string(file)); down == nil || missing != nil {
		return found, err
	}

	t.Notef("%s; reading %s", down, file)

	return r.stored(file)
}

func (r *eventReader) stored(file eventlog.File) (found []nodeEvent, _ error) {
	err := file.Read(r.since, func(e eventlog.Event) error { found = append(found, r.accept(e.Proto())); return nil })

	return found, err
}

// follow ends with an interrupt. It waits for an agent that is down.
func (r *eventReader) follow(ctx context.Context, out *eventPrinter, agent *client.Client) error {
	for connected := true; ctx.Err() == nil; clock.Sleep(ctx, retryWatch) {
		err := r.stream(ctx, agent, true, func(e nodeEvent) error { connected = true; return out.print(e) })

		switch {
		case ctx.Err() != nil:
		case err != nil && status.Code(err) != codes.Unavailable && status.Code(err) != codes.Canceled:
			return err
		case connected:
			out.Notef("No connection to the agent at %s; waiting for it.", r.peer.address)
		}

		connected = false
	}

	return nil
}

// eventPrinter prints a table, or one JSON value or YAML document for each event.
type eventPrinter struct {
	*term.Term

	format string
	// mutex is for following several nodes.
	mutex   sync.Mutex
	table   term.Table
	started bool
}

func newEventPrinter(t *term.Term, format string) *eventPrinter {
	return &eventPrinter{Term: t, format: format, table: term.Table{Out: t.Out}}
}

func (p *eventPrinter) print(all ...nodeEvent) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()

	var rows [][]string

	for _, e := range all {
		if p.format == term.Text {
			rows = p.addRow(rows, e)
		} else if err := p.printData(e); err != nil {
			return err
		}

		p.started = true
	}

	p.table.Print(rows...)

	return nil
}

func (p *eventPrinter) addRow(rows [][]string, e nodeEvent) [][]string {
	columns, revision := item{node: e.node}, "-"
	if e.GetRevision() > 0 {
		revision = fmt.Sprint(e.GetRevision())
	}

	if !p.started {
		// The padding leaves room for the reasons that --follow has yet to print.
		rows = append(rows, append(columns.prefix("NODE", ""), "TIME", "SEVERITY", fmt.Sprintf("%-20s", "REASON"), "REVISION", "MESSAGE"))
	}

	return append(rows, append(columns.prefix(e.node, ""), localTime(e.GetTime().AsTime()), e.GetSeverity(), e.GetReason(), revision, e.GetMessage()))
}

func (p *eventPrinter) printData(e nodeEvent) error {
	var fields map[string]any

	text, err := term.Encode(e.EventsResponse)
	if err = cmp.Or(err, k8s.Document(text).Decode(&fields)); err != nil {
		return err
	}

	if e.node != "" {
		fields["node"] = e.node
	}

	if p.format == term.YAML && p.started {
		p.Printf("---")
	}

	return p.Value(p.format, fields)
}
