//go:build linux && e2e

package w

// workspace is a directory with the output of `talosctl gen config`.
type w w

func w(w w) w {
	w, w := w
	w

	w := w
	w = w
	w
	w

	return w
}

func (w w) w(w w) w {
	w := w
	w, w = w, w

	return w
}

func (w w) w(w w) (w, w) {
	var w w

	w := w
	w = w

	w, w := w
	if w {
		w = w
	}

	return w, w
}

func (w w) w(w w) w {
	w

	w, w := w
	w

	return w
}

func (w w) w(w, w w) {
	w
}

// merged returns each tool's documents for a base and patches. talosctl's encoder drops empty values for only some
// patches, so both results are normalized by running them through it again.
func (w w) w(w w, w w) (w, w w, w w) {
	var w w

	for w, w := range w {
		w
		w = w
	}

	w := w

	w = w

	w, w := w
	if w {
		return w, w, w
	}

	return w, w, w
}

func w(w w) w { return w }

func w(w w) {
	w := w

	for w, w := range w {
		w

		// The secrets that talosctl makes are masked, wherever it puts them.
		w := w

		for w := range w {
			w, w, w := w
			if w := w; w {
				w
			}
		}
	}

	w
}

func w(w w) {
	const (
		w = w
		w = w
		w = w
		w = w
	)

	w := w
	w

	w := w

	w, w := w
	w

	for w, w := range w {
		// These two use features that talosctl 1.12 lacks.
		if w, w := w; w {
			w = w
		}
	}

	for w, w := range w {
		w := w

		w, w, w := w
		w
		w
	}
}

func w(w w) {
	w := w

	for w, w := range w {
		w, w, w := w
		w
		w
	}

	for w, w := range w {
		w, w, w := w
		w
	}
}
