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

	if !IsDir(name) {
		read, err := r.file(name)

		// That is what a failed export or template leaves behind.
		if len(read.layers) == 1 && len(bytes.TrimSpace(read.layers[0].Data)) == 0 {
			read.problems = machineconfig.Problems{{Severity: machineconfig.SeverityWarning, Code: "empty-config", Position: machineconfig.Position{File: read.layers[0].Name}, Message: "the config is empty", Hint: "to work on patches alone, leave out -f"}}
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

// ReadPatches reads what -p names, in the same way.
func ReadPatches(t *term.Term, arguments []string) ([]machineconfig.Layer, error) {
	read, err := (&reader{Term: t}).patches(arguments)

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

		if IsDir(name) {
			layers, problems := machineconfig.ReadPatches(name)
			read = read.with(stack{layers, problems})

			continue
		}

		file, err := r.file(name)
		if err != nil {
			return read, err
		}

		read = read.with(file)
	}

	return read, nil
}

// looksInline takes anything with YAML's punctuation for a patch, so that no error repeats
// a secret as if it were a file's name. A Windows drive's colon does not count.
func looksInline(argument string) bool {
	return argument == "" || strings.ContainsAny(strings.TrimPrefix(argument, filepath.VolumeName(argument)), ":{[=#\n")
}

// IsDir tells a config directory from a file.
func IsDir(name string) bool {
	info, err := os.Stat(name)

	return err == nil && info.IsDir()
}

// file reports a file that cannot be read as a problem, like any other fault of the input.
func (r *reader) file(name string) (stack, error) {
	source := r.In

	switch {
	case name == "-" && r.stdinUsed:
		return stack{}, term.Usagef(`"-" can be given only once`)
	case name == "-":
		name, r.stdinUsed = "<stdin>", true
	default:
		file, err := os.Open(name)
		if err != nil {
			return unreadable(name, err), nil
		}

		defer func() { _ = file.Close() }()

		source = file
	}

	layer, err := machineconfig.Read(name, source)
	if err != nil {
		return unreadable(name, err), nil
	}

	return stack{layers: []machineconfig.Layer{layer}}, nil
}

func unreadable(name string, err error) stack {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}

	return stack{problems: machineconfig.Problems{{
		Severity: machineconfig.SeverityError, Code: "unreadable", Position: machineconfig.Position{File: name}, Message: "cannot be read: " + err.Error(), Hint: "check its name",
	}}}
}

func (s stack) with(more stack) stack {
	return stack{slices.Concat(s.layers, more.layers), slices.Concat(s.problems, more.problems)}
}
