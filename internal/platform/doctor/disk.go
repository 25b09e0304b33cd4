package doctor

import "github.com/keelson-project/keelson/internal/kubeletconfig/launch"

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

	imagefs, err := e.volume(imageDir(runtime.Info))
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
		case room.free < launch.Threshold(hard, room.total):
			v = append(v, failed("%s has less than %s of its %s free, so the kubelet evicts pods", disk.dir, hard, room.what).
				fix("free %s there, or lower %s in evictionHard", room.what, room.signal)...)
		case room.free == 0:
			v = append(v, failed("%s has no %s left", disk.dir, room.what).fix("free %s there", room.what)...)
		case room.free < launch.Threshold(soft, room.total):
			v = append(v, warning("%s has less than %s of its %s free, so the kubelet evicts pods after a grace period", disk.dir, soft, room.what).
				fix("free %s there, or lower %s in evictionSoft", room.what, room.signal)...)
		}
	}

	return v
}
