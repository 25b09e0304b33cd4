package nodepatch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/siderolabs/gen/xslices"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/keelson-project/keelson/internal/kubeapi/rollout"
)

const (
	// A node that waits is called when its turn comes. In case its caller dies, it also looks by itself,
	// ever more rarely: the longer a queue takes, the more nodes are in it to notice.
	firstLook = 30 * time.Second
	lastLook  = time.Hour
	// callAgain is how long a node that was called has to take its slot.
	callAgain = 10 * time.Second
	// A kubelet in a crash loop must not flood the API server with news of its health.
	healthInterval = 5 * time.Second
)

// turn is this node's place in one rollout.
type turn struct {
	task rollout.Task
	// queued is set once the card has been seen to have it. If it then has not, the node was called.
	queued, called bool
	// notBefore holds even if the node is called.
	due, notBefore time.Time
	delay          time.Duration
	note           string
}

// call is zero until it has been made once.
type call struct {
	due time.Time
	// turns is the rollout's count when it was last made.
	turns int
}

// pass is one look at the node and the cluster.
type pass struct {
	*Agent
	view

	board rollout.Client
	node  Condition
	card  rollout.NodeRecord
	tasks []rollout.Task
}

// step does all that is due, and returns when more will be.
func (a *Agent) step(ctx context.Context) (due time.Time, err error) {
	for more := true; more && err == nil && ctx.Err() == nil; {
		p := pass{Agent: a, view: a.look(), board: rollout.Client{REST: a.Client()}, node: a.Node.Condition(ctx)}

		if trouble := cmp.Or(p.patchesErr, p.recordErr); trouble != nil || p.board.REST == nil || p.node.UID == "" {
			a.Tell(trouble, nil)

			return time.Time{}, nil
		}

		p.card, p.tasks = p.newestNodeRecord(), p.patches.Tasks(p.node.Labels, p.node.Patches)
		p.arrange()

		more, due, err = p.act(ctx)

		// Whoever has written the card first has also woken this node.
		if rollout.Lost(err) {
			a.Tell(nil, p.notes())
		} else {
			a.Tell(err, p.notes())
		}
	}

	return due, err
}

func (p *pass) failure(t rollout.Task) string {
	return cmp.Or(p.card.Failed(t), rollout.NodeRecord{Failures: p.failures}.Failed(t))
}

// arrange gives a turn to each task that can be worked on.
func (p *pass) arrange() {
	// A task is on the card before a slot is taken for it, and until that slot is freed.
	if p.doubts == nil {
		p.doubts = map[string]bool{}
		for _, name := range p.card.Report.Tasks {
			p.doubts[name] = true
		}
	}

	p.keepPace()

	turns := map[string]*turn{}

	for _, task := range p.tasks {
		if p.failure(task) != "" || task.Paused || p.node.Busy != "" {
			continue
		}

		t := p.turns[task.Name]
		if t == nil || t.task.Key() != task.Key() || t.task.MaxUnavailable != task.MaxUnavailable {
			t = &turn{task: task}
		} else if t.queued && !p.card.WaitsFor(task.Name) {
			t.queued, t.called, t.due = false, true, t.notBefore
		}

		turns[task.Name] = t
	}

	p.turns = turns
}

func (p *pass) keepPace() {
	for i, task := range p.tasks {
		if last := p.lastSeen[task.Name]; task.Deleted {
			p.tasks[i].MaxUnavailable, p.tasks[i].Drain = last.MaxUnavailable, last.Drain
		}
	}

	p.see(func(v *view) {
		v.lastSeen = maps.Clone(v.lastSeen)
		maps.DeleteFunc(v.lastSeen, func(name string, _ rollout.Patch) bool {
			return p.node.Patches[name].Digest == "" && v.patches.Get(name).Deleted
		})
	})
}

// act does one thing that is due, and reports whether there may be more. The order makes the
// protocol safe: a node joins a queue before it looks for room, and frees its slot before it looks
// for a node to call, so one of the two always sees the other.
func (p *pass) act(ctx context.Context) (more bool, due time.Time, err error) {
	for name, result := range p.owed {
		return true, due, p.settle(ctx, name, result)
	}

	// A slot that was taken for a task stays until that is done with: the kubelet may not be well.
	for name := range p.doubts {
		if !slices.ContainsFunc(p.tasks, func(t rollout.Task) bool { return t.Name == name && p.failure(t) == "" }) {
			return true, due, p.settle(ctx, name, rollout.Result{})
		}
	}

	if due, err = p.post(ctx); err != nil {
		return false, due, err
	}

	for name, next := range p.calls {
		if !next.due.After(time.Now()) {
			return true, due, p.callNext(ctx, name)
		}

		due = earliest(due, next.due)
	}

	for _, name := range slices.Sorted(maps.Keys(p.turns)) {
		t := p.turns[name]
		if !t.due.After(time.Now()) {
			return true, due, p.take(ctx, t)
		}

		due = earliest(due, t.due)
	}

	return false, due, nil
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}

	return a
}

// post writes the card if it is out of date, or returns when it will.
func (p *pass) post(ctx context.Context) (due time.Time, err error) {
	card := rollout.NodeRecord{Version: p.card.Version, Report: p.node.Report, Failures: map[string]rollout.Failure{}}

	for _, task := range p.tasks {
		card.Report.Tasks = append(card.Report.Tasks, task.Name)

		if reason := p.failure(task); reason != "" {
			card.Failures[task.Name] = rollout.Failure{Task: task.Key(), Reason: reason}
		} else if t := p.turns[task.Name]; t != nil && !t.called {
			card.Join(task.Name)
		}
	}

	steady := card
	steady.Report.Health = p.card.Report.Health

	switch next := p.reported.Add(healthInterval); {
	case card.Same(p.card):
	case steady.Same(p.card) && time.Now().Before(next):
		due = next
	default:
		// After a lost race this is no card, and the watch has the last word.
		card, err = p.board.Post(ctx, card, p.node.UID)
		if p.see(func(v *view) { v.written = card }); err != nil {
			return due, fmt.Errorf("write the node's report: %w", err)
		}

		p.card, p.reported = card, time.Now()
	}

	// From here on it is the card that counts.
	clear(p.failures)

	for _, t := range p.turns {
		t.queued = !t.called
	}

	return due, nil
}

// putOff leaves a turn in its queue.
func (t *turn) putOff(note string) {
	// One that was called in vain has to join the queue again, and then look once more.
	if t.note = note; t.called {
		t.called = false

		return
	}

	t.delay = min(max(2*t.delay, firstLook), lastLook)
	t.due = time.Now().Add(wait.Jitter(t.delay/2, 2))
}

func (p *pass) notes() []string {
	return xslices.Map(p.tasks, func(task rollout.Task) string {
		what := "NodePatch/" + task.Name
		if task.Remove {
			what = "the removal of " + what
		}

		switch t := p.turns[task.Name]; {
		case p.failure(task) != "":
			return what + " has failed here: " + p.failure(task)
		case task.Paused:
			return what + " is paused"
		case t == nil:
			return what + " has to wait: " + p.node.Busy
		default:
			return what + " waits for its turn" + t.note
		}
	})
}
