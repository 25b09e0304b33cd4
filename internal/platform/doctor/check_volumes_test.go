package doctor

import "testing"

func TestMountHelpers(t *testing.T) {
	const volumes = "/data/pods/uid/volumes/kubernetes.io~"

	check := func(contents files) findings {
		c := checkerOf(t, specOf("", "--root-dir=/data"), contents)
		c.service.PID = 7

		return checkMountHelpers(c)
	}

	assertRows(t, map[string]row{
		"no kubelet yet": {check(nil), "ok"},
		"other volumes":  {check(files{volumes + "csi/a": "", volumes + "projected/a": ""}), "ok"},
		"installed":      {check(files{volumes + "nfs/a": "", "/usr/sbin/mount.nfs": "#!"}), "ok"},
		"missing":        {check(files{volumes + "nfs/a": "", "/sbin/mount.cifs": "#!"}), "failed: pods have nfs volumes.* => install mount.nfs .*nfs-common"},
		"in the image":   {check(files{volumes + "nfs/a": "", "/proc/7/root/sbin/mount.nfs": "#!"}), "warning: .* => install mount.nfs .*restart"},
		"unreadable":     {check(files{"/data/pods": "-> pods"}), "skipped"},
	})
}
