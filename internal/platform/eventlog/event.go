// Package eventlog keeps the node's timeline: one bounded file of JSON lines in the state directory.
// docs/events.md describes it.
package eventlog

import (
	"encoding/json"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

// Event is one entry of the timeline.
type Event struct {
	// Sequence orders the events, because the clock may jump. Record sets it.
	Sequence uint64 `json:"sequence"`
	// Time is set by Record, unless it is given.
	Time     time.Time `json:"time"`
	Severity Severity  `json:"severity"`
	Reason   Reason    `json:"reason"`
	Message  string    `json:"message"`
	// Author is who asked for it, if anyone did.
	Author string `json:"author,omitempty"`
	// Revision is the revision that it is about, if any.
	Revision uint64 `json:"revision,omitempty"`
	// Boot is the host's boot ID, in the events from which a later agent learns of a reboot.
	Boot string `json:"boot,omitempty"`
}

// Severity has the values of a Kubernetes Event's type.
type Severity string

// The severities. Record takes an empty one for Normal.
const (
	Normal  Severity = "Normal"
	Warning Severity = "Warning"
)

// Proto returns the event as the API serves it.
func (e Event) Proto() *keelsonv1.EventsResponse {
	return &keelsonv1.EventsResponse{
		Sequence: uint32(e.Sequence), Time: timestamppb.New(e.Time), Severity: string(e.Severity), Reason: string(e.Reason),
		Message: e.Message, Author: e.Author, Revision: uint32(e.Revision),
	}
}

// line returns the event as it is stored.
func (e Event) line() []byte {
	data, _ := json.Marshal(e) // only a year above 9999 fails, and readers skip the empty line

	return append(data, '\n')
}

// trim drops events until the rest fit in limit bytes. It always drops the oldest event of the reason
// that takes the most space, so a crash loop or a flapping link pushes out only its own events.
func trim(events []Event, limit int) (kept []Event) {
	sizes, used, total := map[Reason][]int{}, map[Reason]int{}, 0

	for _, e := range events {
		size := len(e.line())
		sizes[e.Reason] = append(sizes[e.Reason], size)
		used[e.Reason] += size
		total += size
	}

	dropped := map[Reason]int{}

	for total > limit {
		var largest Reason

		for reason, size := range used {
			if size > used[largest] {
				largest = reason
			}
		}

		size := sizes[largest][dropped[largest]]
		used[largest] -= size
		total -= size
		dropped[largest]++
	}

	for _, e := range events {
		if dropped[e.Reason]--; dropped[e.Reason] < 0 {
			kept = append(kept, e)
		}
	}

	return kept
}
