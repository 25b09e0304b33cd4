package store

import (
	"cmp"
	"slices"
)

// History has the revisions, oldest first, without the contents of their files.
type History []Revision

// Has reports whether a revision is in the history.
func (h History) Has(number uint64) bool {
	return slices.ContainsFunc(h, func(r Revision) bool { return r.Number == number })
}

// LastFailure describes the rollback of the newest revision. It is nil if that was not rolled back.
func (h History) LastFailure() error {
	if len(h) == 0 || h[len(h)-1].Phase != RolledBack {
		return nil
	}

	return h[len(h)-1].Failure()
}

// KeptBefore returns the newest revision below number that is known to work, or 0.
func (h History) KeptBefore(number uint64) uint64 {
	for _, r := range slices.Backward(h) {
		if r.Phase == Kept && r.Number < number {
			return r.Number
		}
	}

	return 0
}

// FailureOf describes the rollback of the last attempt at the same edits after revision since, or
// returns nil. One interrupted probation does not count, but two do: the change itself may be what
// crashes the host.
func (h History) FailureOf(checksum string, since uint64) error {
	var interrupted error

	for _, r := range slices.Backward(h) {
		switch {
		case r.Checksum != checksum || r.Number <= since:
		case r.Phase != RolledBack:
			return nil
		case r.Interrupted && interrupted == nil:
			interrupted = r.Failure()
		default:
			return cmp.Or(interrupted, r.Failure())
		}
	}

	return nil
}
