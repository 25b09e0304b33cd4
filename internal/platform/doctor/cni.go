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

type cniFacts struct {
	cri.CNI

	// file is the first config by name, the one that the runtime uses.
	file, text string
	programs   []string
}

func (e *exam) cni() verdict {
	runtime := e.runtime()
	if v := runtime.silence(); v != nil {
		return v
	} else if runtime.CNI.ConfDir == "" {
		return skipped("the runtime does not say where its CNI files are")
	}

	facts, err := e.readCNI(runtime.CNI)
	if err != nil {
		return unknown(err)
	}

	return judgeCNI(e.subject, facts)
}

func (m machine) readCNI(dirs cri.CNI) (cniFacts, error) {
	facts := cniFacts{CNI: dirs}

	for _, dir := range dirs.BinDirs {
		entries, err := os.ReadDir(m.root + dir)
		if errors.Is(err, fs.ErrPermission) {
			return facts, err
		}

		for _, entry := range entries {
			if m.stat(path.Join(dir, entry.Name())).runs() {
				facts.programs = append(facts.programs, entry.Name())
			}
		}
	}

	entries, err := os.ReadDir(m.root + dirs.ConfDir)
	if absent(err) {
		return facts, nil
	}

	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(entry.Name())) {
			facts.file = path.Join(dirs.ConfDir, entry.Name())
			facts.text, err = m.read(facts.file)

			break
		}
	}

	return facts, err
}

// cniConfig is one plugin's config, or a list of them.
type cniConfig struct {
	Type    string
	IPAM    struct{ Type string }
	Plugins []cniConfig
}

func (c cniConfig) programs() []string {
	names := []string{c.Type, c.IPAM.Type}
	for _, plugin := range c.Plugins {
		names = append(names, plugin.programs()...)
	}

	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func judgeCNI(s *subject, facts cniFacts) verdict {
	if facts.file == "" {
		return s.noNetwork("there is no network config in " + facts.ConfDir)
	}

	var config cniConfig
	if err := json.Unmarshal([]byte(facts.text), &config); err != nil {
		return failed("%s is not a network config: %v", facts.file, err).fix("mend or remove the file")
	}

	needed := config.programs()
	if !facts.UseInternalLoopback {
		needed = append(needed, "loopback")
	}

	slices.Sort(needed)

	if missing := slices.DeleteFunc(slices.Compact(needed), func(name string) bool { return slices.Contains(facts.programs, name) }); len(missing) > 0 {
		return failed("%s needs %s, which %s lacks", facts.file, strings.Join(missing, ", "), strings.Join(facts.BinDirs, ":")).
			fix("install the CNI plugins there, or point bin_dir in containerd's config at them")
	}

	return ok("%s has the plugins that it needs", facts.file)
}
