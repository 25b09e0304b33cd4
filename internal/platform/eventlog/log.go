package eventlog

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxMessage = 2 << 10
	// maxQueued bounds the events that wait for a disk that is full or hung. Beyond it, the queue is trimmed to trimmedQueue bytes.
	maxQueued     = 512
	trimmedQueue  = 32 << 10
	retryInterval = 10 * time.Second
)

// Log records events and serves them. It is safe for concurrent use. A nil Log records nothing.
type Log struct {
	file   File
	redact func(string) string

	mutex sync.Mutex
	last  uint64
	// newest has the last event of each reason, so that the file is read only once at the daemon's start.
	newest map[Reason]Event
	// queue has the events that are not in the file yet.
	queue []Event
	// recorded is closed and replaced for each event.
	recorded chan struct{}
}

// Open continues the timeline of a state directory. redact masks the secrets in a message.
// Nothing is written until Run.
func Open(stateDir string, redact func(string) string) *Log {
	l := &Log{file: In(stateDir), redact: redact, newest: map[Reason]Event{}, recorded: make(chan struct{})}
	_ = l.file.scan(func(e Event) error { l.last, l.newest[e.Reason] = max(l.last, e.Sequence), e; return nil }) // Read reports the error

	return l
}

// Record adds an event. It never fails, and never waits for the disk.
func (l *Log) Record(e Event) {
	if l == nil {
		return
	}

	// Masking comes first: half a secret would not be recognized.
	if e.Message = l.redact(e.Message); len(e.Message) > maxMessage {
		e.Message = strings.ToValidUTF8(e.Message[:maxMessage], "") + "…"
	}

	l.mutex.Lock()
	defer l.mutex.Unlock()

	l.last++
	e.Sequence, e.Time, e.Severity = l.last, cmp.Or(e.Time, time.Now()).UTC(), cmp.Or(e.Severity, Normal)
	l.newest[e.Reason] = e

	if l.queue = append(l.queue, e); len(l.queue) > maxQueued {
		l.queue = trim(l.queue, trimmedQueue)
	}

	close(l.recorded)
	l.recorded = make(chan struct{})
}

// unwritten returns the queue, and a channel that is closed at the next event.
func (l *Log) unwritten() ([]Event, <-chan struct{}) {
	l.mutex.Lock()
	defer l.mutex.Unlock()

	return slices.Clone(l.queue), l.recorded
}

// Run writes the events to the file until ctx ends, and once more then. It retries while the disk cannot be written.
func (l *Log) Run(ctx context.Context) {
	for {
		stopping := ctx.Err() != nil
		events, recorded := l.unwritten()

		var retry <-chan time.Time
		if err := l.write(events); err != nil {
			retry = time.After(retryInterval)
		}

		if stopping {
			return
		}

		select {
		case <-ctx.Done():
		case <-recorded:
		case <-retry:
		}
	}
}

// write moves events from the queue to the file, in batches that are small beside maxSize.
func (l *Log) write(events []Event) error {
	for batch := range slices.Chunk(events, 16) {
		written, err := l.file.append(batch)
		if written > 0 {
			l.mutex.Lock()
			l.queue = slices.DeleteFunc(l.queue, func(e Event) bool { return e.Sequence <= batch[written-1].Sequence })
			l.mutex.Unlock()
		}

		if err != nil {
			return err
		}
	}

	return nil
}

// Query selects events.
type Query struct {
	// Since drops the existing events before that time, unless it is zero.
	Since time.Time
	// Follow streams new events until the context ends.
	Follow bool
}

// Read calls emit once with each selected event, oldest first.
func (l *Log) Read(ctx context.Context, query Query, emit func(Event) error) error {
	var seen uint64

	for selected := from(query.Since, emit); ; selected = emit {
		// The queue is read first: an event leaves it only after it is in the file.
		queued, recorded := l.unwritten()
		before := seen
		next := func(e Event) error {
			if e.Sequence <= before {
				return nil
			}

			seen = max(seen, e.Sequence)

			return selected(e)
		}

		// A follower usually finds the new event in the queue.
		if len(queued) == 0 || queued[0].Sequence > seen+1 {
			if err := l.file.scan(next); err != nil {
				return err
			}
		}

		before = seen

		for _, e := range queued {
			if err := next(e); err != nil {
				return err
			}
		}

		if !query.Follow {
			return nil
		}

		select {
		case <-ctx.Done():
			return nil
		case <-recorded:
		}
	}
}

// Last returns the newest event with one of the reasons, or the zero Event. It does not wait for the disk.
func (l *Log) Last(reasons ...Reason) (last Event) {
	if l == nil {
		return last
	}

	l.mutex.Lock()
	defer l.mutex.Unlock()

	for _, reason := range reasons {
		if e := l.newest[reason]; e.Sequence > last.Sequence {
			last = e
		}
	}

	return last
}

// All returns the events with one of the reasons, as far as they can be read. It reads the whole file.
func (l *Log) All(reasons ...Reason) (found []Event) {
	if l != nil {
		_ = l.Read(context.Background(), Query{}, func(e Event) error {
			if slices.Contains(reasons, e.Reason) {
				found = append(found, e)
			}

			return nil
		})
	}

	return found
}
