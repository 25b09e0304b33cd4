package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/siderolabs/gen/xslices"
	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
)

func status(t *term.Term, c *connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "status [NODEPATCH]...",
		Short: "Show each node's revision and health, and each rollout's progress",
		Long: "Show each node's revision and health, and the progress of the named rollouts (default: all).\n" +
			"The exit code is 1 if a rollout is halted or has failed on a node.",
		Example: "  keelson cluster status\n  kubectl apply -f patch.yaml && keelson cluster status --wait --timeout 1h",
	}
	wait := command.Flags().Bool("wait", false, "wait until the rollouts are complete, or one halts or fails")
	timeout := command.Flags().Duration("timeout", 0, "how long --wait waits (default: no limit)")
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, names []string) error {
		if *timeout < 0 || *timeout > 0 && !*wait {
			return term.Usagef("--timeout needs --wait, and must be a positive duration such as 30m")
		}

		admin, err := c.open(command.Context())
		if err != nil {
			return err
		}

		w := watcher{client: rollout.Client{REST: admin.Client}, names: names}
		if err := w.refresh(command.Context()); err != nil {
			return err
		}

		var unfinished error
		if *wait {
			unfinished = w.wait(command.Context(), t, *timeout)
		}

		if format.Name == term.Text {
			printFleet(t, w.fleet)
		} else if err := t.Value(format.Name, w.fleet); err != nil {
			return err
		}

		if w.anyIn(rollout.Halted, rollout.Failed) {
			return term.ErrReported
		}

		return unfinished
	}

	return command
}

// watcher polls the named rollouts, or all of them.
type watcher struct {
	client rollout.Client
	names  []string
	fleet  rollout.FleetStatus
}

func (w *watcher) refresh(ctx context.Context) error {
	records, err := w.client.Read(ctx)
	if err != nil {
		return err
	}

	w.fleet = records.FleetStatus(time.Now())
	w.fleet.Rollouts = slices.DeleteFunc(w.fleet.Rollouts, func(r rollout.Status) bool { return len(w.names) > 0 && !slices.Contains(w.names, r.Name) })

	for _, name := range w.names {
		if _, known := records.Rollouts[name]; !known && records.Patches.Get(name).Deleted {
			return fmt.Errorf("there is no NodePatch %q; `kubectl get nodepatches` lists them", name)
		}
	}

	return nil
}

func (w *watcher) anyIn(states ...rollout.State) bool {
	return slices.ContainsFunc(w.fleet.Rollouts, func(r rollout.Status) bool { return slices.Contains(states, r.State) })
}

// wait keeps polling while the API server is unreachable, and polls less often if the requests are slow.
func (w *watcher) wait(ctx context.Context, t *term.Term, timeout time.Duration) error {
	progress, pause := term.Progress{Out: t.Err}, time.Duration(0)
	defer progress.End()

	if timeout > 0 {
		var cancel context.CancelFunc

		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("not complete after %s; the rollout continues", timeout))
		defer cancel()
	}

	for err := error(nil); w.anyIn(rollout.Applying, rollout.Paused) && !w.anyIn(rollout.Halted); {
		var done, all int
		for _, r := range w.fleet.Rollouts {
			done, all = done+r.Done+r.Failed, all+r.Nodes
		}

		if err != nil {
			progress.Show("waiting", err.Error())
		} else {
			progress.Count(done, all)
		}

		if !clock.Sleep(ctx, max(pause, 500*time.Millisecond)) {
			return errors.Join(context.Cause(ctx), err)
		}

		started := time.Now()
		if err = w.refresh(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		}

		pause = min(4*time.Since(started), 30*time.Second)
	}

	return nil
}

func printFleet(t *term.Term, fleet rollout.FleetStatus) {
	rows := [][]string{{"NODE", "STATUS", "KUBELET", "HEALTH", "REVISION", "PATCHES"}}

	for _, node := range fleet.Nodes {
		row := []string{node.Name, node.Status, node.Kubelet, "-", "-", "not opted in"}
		if node.OptedIn {
			row = append(row[:3], node.Health, fmt.Sprint(node.Revision), cmp.Or(strings.Join(xslices.Map(node.Patches, describePatch), ", "), "-"))
		}

		rows = append(rows, row)
	}

	(&term.Table{Out: t.Out}).Print(rows...)
	t.Printf("")

	if len(fleet.Rollouts) == 0 {
		t.Printf("There are no rollouts.")

		return
	}

	rows = [][]string{{"NODEPATCH", "STATE", "DONE", "NOTES"}}
	for _, r := range fleet.Rollouts {
		rows = append(rows, []string{r.Name, string(r.State), fmt.Sprintf("%d/%d", r.Done, r.Nodes), describeRollout(r)})
	}

	(&term.Table{Out: t.Out}).Print(rows...)

	for _, r := range fleet.Rollouts {
		if text := describeFailure(r, fleet.Nodes); text != "" {
			t.Printf("")
			t.Out.Line(term.Red, text)
		}
	}
}

func describePatch(patch rollout.PatchStatus) string {
	switch {
	case len(patch.NotInEffect) > 0:
		return patch.Name + " (not in effect: " + strings.Join(patch.NotInEffect, ", ") + ")"
	case patch.State == rollout.Applied:
		return patch.Name
	case patch.State == rollout.Waiting && patch.Reason != "":
		return patch.Name + " (waiting: " + patch.Reason + ")"
	default:
		return patch.Name + " (" + string(patch.State) + ")"
	}
}

func describeRollout(r rollout.Status) string {
	var notes []string

	if r.Deleted {
		notes = append(notes, "deleted")
	}

	for _, count := range []struct {
		n    int
		what string
	}{{r.Failed, "failed"}, {r.NotInEffect, "not in effect"}, {r.NotOptedIn, "selected but not opted in"}} {
		if count.n > 0 {
			notes = append(notes, fmt.Sprint(count.n, " ", count.what))
		}
	}

	return strings.Join(notes, ", ")
}

// describeFailure returns the reason for a halt, or else the first node's failure.
func describeFailure(r rollout.Status, nodes []rollout.NodeStatus) string {
	indented := func(reason string) string { return ":\n  " + strings.ReplaceAll(reason, "\n", "\n  ") + "\n" }

	switch {
	case r.Halt != nil && r.Halt.Node == "":
		return r.Name + " is not valid" + indented(r.Halt.Reason) + "Edit the NodePatch."
	case r.Halt != nil:
		return fmt.Sprintf("%[1]s is halted by %s%sEdit the NodePatch, or run `keelson cluster resume %[1]s` to continue without that node.", r.Name, r.Halt.Node, indented(r.Halt.Reason))
	}

	for _, node := range nodes {
		if i := slices.IndexFunc(node.Patches, func(p rollout.PatchStatus) bool { return p.Name == r.Name && p.State == rollout.Failed }); i >= 0 {
			return fmt.Sprintf("%[1]s has failed on %s%sRun `keelson cluster resume %[1]s --retry` to try again.", r.Name, node.Name, indented(node.Patches[i].Reason))
		}
	}

	return ""
}

func resume(t *term.Term, c *connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "resume NODEPATCH",
		Short: "Resume a halted rollout",
		Long:  "Resume a halted rollout. It skips the nodes on which it failed, and frees the slots of nodes that have stopped responding. The next failure halts it again.",
		Args:  cobra.ExactArgs(1),
	}
	retry := command.Flags().Bool("retry", false, "also retry the nodes on which it failed")

	command.RunE = func(command *cobra.Command, args []string) error {
		admin, err := c.open(command.Context())
		if err == nil {
			err = rollout.Client{REST: admin.Client}.Resume(command.Context(), args[0], *retry)
		}

		if err == nil {
			t.Printf("The rollout of %s is resumed; follow it with `keelson cluster status --wait`.", args[0])
		}

		return err
	}

	return command
}
