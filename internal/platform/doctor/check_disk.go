package doctor

import (
	"k8s.io/kubelet/config/v1beta1"

	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
)

func checkDisk(c *checker) findings {
	nodefs, err := c.host.volume(c.RootDir())
	if err != nil {
		return unknown(err)
	}

	found, runtime := evaluateVolume(c.Settings, "nodefs", c.RootDir(), nodefs), c.runtime()

	if runtime.RootDir == "" {
		return append(found, skipped("the runtime did not report its image directory, so only %s was measured", c.RootDir()).
			fix("%s", runtime.skipIfUnavailable().summary().Fix)...)
	}

	imagefs, err := c.host.volume(imageDir(runtime.Info))
	if err != nil {
		return append(found, unknown(err)...)
	}

	return append(found, evaluateVolume(c.Settings, "imagefs", runtime.RootDir, imagefs)...).
		orOK("free space in %s and %s is above the eviction thresholds", c.RootDir(), runtime.RootDir)
}

// evaluateVolume returns nil if the volume has enough free space and inodes.
func evaluateVolume(settings *v1beta1.KubeletConfiguration, role, dir string, disk volume) findings {
	var found findings

	for _, r := range []struct {
		signal, name string
		total, free  int64
	}{{role + ".available", "space", disk.bytes, disk.freeBytes}, {role + ".inodesFree", "inodes", disk.inodes, disk.freeInodes}} {
		hard, soft := settings.EvictionHard[r.signal], settings.EvictionSoft[r.signal]

		switch {
		case r.total == 0:
		case r.free < launch.Threshold(hard, r.total):
			found = append(found, failed("%s has less than %s of its %s free, so the kubelet evicts pods", dir, hard, r.name).
				fix("free up %s there, or lower %s in evictionHard", r.name, r.signal)...)
		case r.free == 0:
			found = append(found, failed("%s has no %s left", dir, r.name).fix("free up %s there", r.name)...)
		case r.free < launch.Threshold(soft, r.total):
			found = append(found, warning("%s has less than %s of its %s free, so the kubelet evicts pods after a grace period", dir, soft, r.name).
				fix("free up %s there, or lower %s in evictionSoft", r.name, r.signal)...)
		}
	}

	return found
}
