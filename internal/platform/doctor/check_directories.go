package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/statedir"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

const (
	defaultRootDir    = "/var/lib/kubelet"
	defaultPodLogsDir = "/var/log/pods"
	// lostAndFound is all that a new file system holds.
	lostAndFound = "lost+found"

	useEmptyDirectory = "use an empty directory that only the kubelet writes to, or move those files away"
)

// location is a path on the host, and the setting that chooses it.
type location struct {
	path string
	key  []string
	// custom is false for a default or fixed path.
	custom bool
}

// checkDirectories protects other data from the kubelet, which deletes what it does not recognize in podLogsDir
// and in root-dir/pods. docs/doctor.md says what the kubelet does with each path that a setting can change.
func checkDirectories(c *checker) findings {
	logs := c.location("", "podLogsDir", c.Settings.PodLogsDir, defaultPodLogsDir)
	root := c.location("root-dir", "", c.RootDir(), defaultRootDir)
	plugins := c.location("volume-plugin-dir", "volumePluginDir", c.Settings.VolumePluginDir, "/usr/libexec/kubernetes/kubelet-plugins/volume/exec")

	// Each setting gets one finding, the most direct one.
	return slices.Concat(
		firstOf(checkPodLogsDir(c, logs), checkNotShared(c, logs), checkApart(c, logs, defaultPodLogsDir, append(c.reserved(root, plugins), root.child("pods")))),
		firstOf(checkRootDir(c, root), checkPodsDir(c, root.child("pods")), checkApart(c, root.child("pods"), defaultRootDir+"/pods", c.reserved(root, plugins))),
		checkVolumePluginDir(c, plugins),
	).orOK("the directories that the kubelet cleans hold only its own data")
}

func firstOf(all ...findings) findings {
	found := slices.Concat(all...)

	return found[:min(len(found), 1)]
}

// location finds a setting's path on the host. Either flag or field may be empty.
func (c *checker) location(flag, field, value, fallback string) location {
	key := c.Key(flag, strings.Fields(field)...)

	if value = cmp.Or(value, fallback); c.HasFlag(flag) {
		value = path.Join("/", value) // a flag's path is relative to the kubelet's working directory
	}

	name := path.Clean(c.hostPath(value))

	return location{name, key, name != fallback}
}

func (l location) child(name string) location {
	l.path = path.Join(l.path, name)

	return l
}

// reserved lists what must stay apart from a directory that the kubelet cleans.
func (c *checker) reserved(root, plugins location) []location {
	all := []location{plugins}

	for _, name := range []string{"plugins", "plugins_registry", "pod-resources", "checkpoints", "image_manager"} {
		all = append(all, root.child(name))
	}

	// The two default directories that the kubelet cleans are listed because a rollback may return to them.
	for _, name := range []string{
		defaultPodLogsDir, defaultRootDir + "/pods", defaultRootDir + "/device-plugins", "/var/log/containers",
		kubelet.CertDir, kubelet.ManifestsDir, kubelet.PrivateManifestsDir, path.Dir(kubelet.ClientCAPath),
		statedir.Default, "/etc/keelson", "/run/keelson",
	} {
		all = append(all, location{path: name})
	}

	for _, flag := range []string{"lock-file", "log-file", "log-dir"} {
		if c.Flag(flag) != "" {
			all = append(all, c.location(flag, "", c.Flag(flag), ""))
		}
	}

	return all
}

// checkApart refuses a cleaned directory that contains another path in use, or lies inside one. Neither need exist yet.
func checkApart(c *checker, cleaned location, itsDefault string, others []location) findings {
	for _, other := range others {
		if !cleaned.custom && !other.custom {
			continue
		}

		a, b := c.host.resolve(cleaned.path), c.host.resolve(other.path)
		if a == b && other.key == nil && other.path == itsDefault || !contains(a, b) && !contains(b, a) {
			continue
		}

		key := other.key
		if cleaned.custom {
			key = cleaned.key
		}

		return blocking(key, "the kubelet deletes what it does not recognize in %s, which overlaps %s", cleaned.path, other.path).
			fix("use a separate directory for each")
	}

	return nil
}

// checkNotShared refuses a standard directory that others will write to, even if it is empty now.
func checkNotShared(c *checker, logs location) findings {
	if logs.custom && slices.Contains(strings.Fields("/home /media /mnt /opt /root /srv /tmp /var/tmp /dev/shm"), c.host.resolve(logs.path)) {
		return blocking(logs.key, "the kubelet deletes everything in %s that is not a pod's logs, and other programs write there", logs.path).
			fix("use a subdirectory, such as %s", path.Join(logs.path, "pods"))
	}

	return nil
}

func contains(dir, name string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(dir, "/")+"/")
}

// A pod's logs are in NAMESPACE_NAME_UID/CONTAINER/N.log. A static pod's manifest may give any UID.
func checkPodLogsDir(c *checker, logs location) findings {
	return checkEntries(c, logs, "the kubelet deletes everything in %s that is not a pod's logs, and it holds %s", func(entry fs.DirEntry) bool {
		parts := strings.Split(entry.Name(), "_")

		return !entry.IsDir() || len(parts) != 3 || !isPodUID(parts[2]) && c.host.glob(path.Join(logs.path, entry.Name(), "*/[0-9].log")) == nil
	})
}

func checkPodsDir(c *checker, pods location) findings {
	return checkEntries(c, pods, "the kubelet deletes every directory in %s that is not a pod's, and it holds %s", func(entry fs.DirEntry) bool {
		dir := path.Join(pods.path, entry.Name())

		return entry.IsDir() && !isPodUID(entry.Name()) && (!c.host.exists(dir+"/volumes") || !c.host.exists(dir+"/plugins"))
	})
}

// checkRootDir accepts any directory that a kubelet has used, because storage and device plugins add their own files to it.
func checkRootDir(c *checker, root location) findings {
	if !root.custom || c.host.exists(root.path+"/plugins_registry") {
		return nil
	}

	return checkEntries(c, root, "the kubelet takes over %s and makes it a shared mount, and it holds %s", func(entry fs.DirEntry) bool {
		return !slices.Contains([]string{"config.json", "seccomp", "pki", "pods", "plugins"}, entry.Name())
	})
}

// The kubelet runs DIR/VENDOR~NAME/NAME as a FlexVolume driver, but also DIR/NAME/NAME, which may be any program.
func checkVolumePluginDir(c *checker, plugins location) findings {
	if !plugins.custom {
		return nil
	}

	return checkEntries(c, plugins, "the kubelet runs the programs in %s as volume drivers, and it holds %s", func(entry fs.DirEntry) bool {
		program, err := c.host.stat(path.Join(plugins.path, entry.Name(), entry.Name()))

		return entry.IsDir() && err == nil && isExecutable(program)
	})
}

// isPodUID matches a UUID, and the hash that a static pod has instead.
func isPodUID(text string) bool {
	digits := strings.ReplaceAll(text, "-", "")

	return len(digits) == 32 && strings.Trim(digits, "0123456789abcdef") == ""
}

// checkEntries refuses a directory that has a foreign entry, or cannot be read. format gets the directory and the entries.
func checkEntries(c *checker, dir location, format string, isForeign func(fs.DirEntry) bool) findings {
	const shown = 3

	entries, err := c.host.list(dir.path)

	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return unreadable(dir.key, err, "use a directory that can be read, so that it can be checked for other data")
	}

	var names []string

	for _, entry := range entries {
		if entry.Name() == lostAndFound || !isForeign(entry) {
			continue
		} else if len(names) == shown {
			names = append(names, "and more")

			break
		}

		names = append(names, strconv.Quote(entry.Name()))
	}

	if names == nil {
		return nil
	}

	return blocking(dir.key, format, dir.path, strings.Join(names, ", ")).fix(useEmptyDirectory)
}
