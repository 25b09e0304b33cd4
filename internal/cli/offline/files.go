package offline

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/plan"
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
		return stack{layers: []machineconfig.Layer{plan.EmptyConfig()}}, nil
	}

	if !isDir(name) {
		layer, err := r.file(name)

		read := stack{layers: []machineconfig.Layer{layer}}

		// That is what a failed export or template leaves behind.
		if len(bytes.TrimSpace(layer.Data)) == 0 {
			read.problems = machineconfig.Problems{{Severity: machineconfig.Warning, Code: "empty-config", Position: machineconfig.Position{File: layer.Name}, Message: "the config is empty", Hint: "to work on patches alone, leave out -f"}}
		}

		return read, err
	}

	layers, problems := machineconfig.ReadDir(name)
	if layers == nil && problems.Err() == nil {
		return stack{}, fmt.Errorf("there is no %s; for a directory of patches, use -p", filepath.Join(name, "config.yaml"))
	}

	return stack{layers, problems}, nil
}

// ReadConfig reads what -f names, for a command of another package.
func ReadConfig(t *term.Term, name string) ([]machineconfig.Layer, error) {
	read, err := (&reader{Term: t}).base(name)

	return read.layers, cmp.Or(err, read.problems.Err())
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
