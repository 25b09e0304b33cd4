package doctor

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/cri"
)

func checkCNI(c *checker) findings {
	runtime := c.runtime()
	if skip := runtime.skipIfUnavailable(); skip != nil {
		return skip
	} else if runtime.CNI.ConfDir == "" {
		return skipped("the runtime does not report its CNI directories")
	}

	entries, err := os.ReadDir(c.host.root + runtime.CNI.ConfDir)
	if err != nil && !isNotExist(err) {
		return unknown(err)
	}

	// The runtime uses the first config by name.
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(entry.Name())) {
			return checkCNIConfig(c.host, runtime.CNI, path.Join(runtime.CNI.ConfDir, entry.Name()))
		}
	}

	return networkNotReady(c, "there is no network config in "+runtime.CNI.ConfDir)
}

func checkCNIConfig(h hostFS, cni cri.CNI, name string) findings {
	text, err := h.read(name)
	if err != nil {
		return unknown(err)
	}

	var config cniConfig
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return failed("%s is not a valid network config: %v", name, err).fix("correct or remove the file")
	}

	missing := config.plugins()
	if !cni.UseInternalLoopback {
		missing = append(missing, "loopback")
	}

	for _, dir := range cni.BinDirs {
		if _, err := os.ReadDir(h.root + dir); errors.Is(err, fs.ErrPermission) {
			return unknown(err)
		}

		missing = slices.DeleteFunc(missing, func(plugin string) bool {
			file, err := h.stat(path.Join(dir, plugin))

			return err == nil && isExecutable(file)
		})
	}

	if len(missing) == 0 {
		return ok("the plugins for %s are installed", name)
	}

	slices.Sort(missing)

	return failed("%s needs %s, not found in %s", name, strings.Join(slices.Compact(missing), ", "), strings.Join(cni.BinDirs, ":")).
		fix("install the CNI plugins there, or point bin_dir in containerd's config at them")
}

// cniConfig is one plugin's config, or a list of them.
type cniConfig struct {
	Type    string
	IPAM    struct{ Type string }
	Plugins []cniConfig
}

func (c cniConfig) plugins() []string {
	names := []string{c.Type, c.IPAM.Type}
	for _, plugin := range c.Plugins {
		names = append(names, plugin.plugins()...)
	}

	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
