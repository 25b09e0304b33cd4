package doctor

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// threshold turns an eviction threshold into an amount. It is 0 for one that is switched off.
func threshold(text string, capacity int64) int64 {
	if number, isShare := strings.CutSuffix(text, "%"); isShare && text != "100%" {
		percent, _ := strconv.ParseFloat(number, 64)

		return int64(float64(capacity) * percent / 100)
	}

	amount, _ := resource.ParseQuantity(text)

	return amount.Value()
}

func (e *exam) disk() verdict {
	nodefs, err := e.volume(e.launch.RootDir())
	if err != nil {
		return unknown(err)
	}

	v, runtime := judgeVolume(e.subject, "nodefs", nodefs), e.runtime()

	if runtime.RootDir == "" {
		return append(v, skipped("the runtime has not said where its images are, so only %s was measured", nodefs.dir).
			fix("%s", runtime.silence().summary().Fix)...)
	}

	// The kubelet watches the snapshotter's directory, which can be a mount of its own.
	imagefs, err := e.volume(runtime.RootDir + "/io.containerd.snapshotter.v1." + cmp.Or(runtime.Snapshotter, "overlayfs"))
	if err != nil {
		return append(v, unknown(err)...)
	}

	imagefs.dir = runtime.RootDir

	return append(v, judgeVolume(e.subject, "imagefs", imagefs)...).orOK("%s and %s have more room than the eviction thresholds ask", nodefs.dir, imagefs.dir)
}

// judgeVolume says nothing of one that has room.
func judgeVolume(s *subject, role string, disk volume) verdict {
	var v verdict

	for _, room := range []struct {
		signal, what string
		total, free  int64
	}{{role + ".available", "space", disk.bytes, disk.freeBytes}, {role + ".inodesFree", "inodes", disk.inodes, disk.freeInodes}} {
		hard, soft := s.settings.EvictionHard[room.signal], s.settings.EvictionSoft[room.signal]

		switch {
		case room.total == 0:
		case room.free < threshold(hard, room.total):
			v = append(v, failed("%s has less than %s of its %s free, so the kubelet evicts pods", disk.dir, hard, room.what).
				fix("free %s there, or lower %s in evictionHard", room.what, room.signal)...)
		case room.free == 0:
			v = append(v, failed("%s has no %s left", disk.dir, room.what).fix("free %s there", room.what)...)
		case room.free < threshold(soft, room.total):
			v = append(v, warning("%s has less than %s of its %s free, so the kubelet evicts pods after a grace period", disk.dir, soft, room.what).
				fix("free %s there, or lower %s in evictionSoft", room.what, room.signal)...)
		}
	}

	return v
}
