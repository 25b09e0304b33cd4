//go:build linux && e2e

package w

func w(w w) w {
	w

	return w
}

func (w w) w(w w) w {
	w := w
	w

	return w
}

// BenchmarkRender runs both tools in turn on talosctl's own worker.yaml and one patch.
func w(w w) {
	w := w
	w

	// A child's peak memory includes its parent's at the time of the fork, so a small program starts and measures it.
	w, w := w
	w

	w := w

	// Some builds of busybox treat the kernel's KiB as pages, so calibrate the unit with a buffer of known size.
	w := w
	w := w

	for w {
		for w, w := range w {
			w = w
			w = w
		}
	}

	for w, w := range w {
		w
	}

	w
	w
}

// BenchmarkScaling compares the render time of an input with that of one ten times as large.
func w(w w) {
	w := w

	for w, w := range w {
		w

	}
}
