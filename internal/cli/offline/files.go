package offline

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// stack is a base config and its patches, with what was wrong in reading them.
type stack struct {
	layers   []machineconfig.Layer
	problems machineconfig.Problems
}

// reader reads what -f and -p name.
type reader struct {
	*term.Term

	stdinUsed bool
}

// base reads a file or a config directory. With neither, patches apply to an empty config.
func (r *reader) base(name string) (stack, error) {
	if name == "" {
		return stack{layers: []machineconfig.Layer{{Name: "<no config>", Data: []byte("version: v1alpha1\nmachine: {kubelet: {}}\ncluster: {}")}}}, nil
	}

	if !isDir(name) {
		layer, err := r.file(name)

		return stack{layers: []machineconfig.Layer{layer}}, err
	}

	layers, problems := machineconfig.ReadDir(name)
	if layers == nil && problems.Err() == nil {
		return stack{}, fmt.Errorf("there is no %s; for a directory of patches, use -p", filepath.Join(name, "config.yaml"))
	}

	return stack{layers, problems}, nil
}

// patches reads each of @FILE, a file, a directory, "-" or the patch itself.
func (r *reader) patches(arguments []string) (stack, error) {
	var read stack

	for i, argument := range arguments {
		name, isFile := strings.CutPrefix(argument, "@")
		if _, err := os.Stat(name); !isFile && err != nil && name != "-" && looksInline(argument) {
			read.layers = append(read.layers, machineconfig.Layer{Name: fmt.Sprintf("<patch %d>", i+1), Data: []byte(argument)})

			continue
		}

		if isDir(name) {
			layers, problems := machineconfig.ReadPatches(name)
			read = read.with(stack{layers, problems})

			continue
		}

		layer, err := r.file(name)
		if err != nil {
			return read, err
		}

		read.layers = append(read.layers, layer)
	}

	return read, nil
}

// looksInline takes anything with YAML's punctuation for a patch, so that no error repeats
// a secret as if it were a file's name. A Windows drive's colon does not count.
func looksInline(argument string) bool {
	return argument == "" || strings.ContainsAny(strings.TrimPrefix(argument, filepath.VolumeName(argument)), ":{[=#\n")
}

func isDir(name string) bool {
	info, err := os.Stat(name)

	return err == nil && info.IsDir()
}

func (r *reader) file(name string) (machineconfig.Layer, error) {
	if name == "-" {
		if r.stdinUsed {
			return machineconfig.Layer{}, term.Usagef(`"-" can be given only once`)
		}

		r.stdinUsed = true

		return machineconfig.Read("<stdin>", r.In)
	}

	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return machineconfig.Layer{}, fmt.Errorf("there is no file %q; check its name", name)
	} else if err != nil {
		return machineconfig.Layer{}, err
	}

	defer func() { _ = file.Close() }()

	return machineconfig.Read(name, file)
}

func (s stack) with(more stack) stack {
	return stack{slices.Concat(s.layers, more.layers), slices.Concat(s.problems, more.problems)}
}
