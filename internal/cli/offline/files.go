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

// stack is a base config and its patches, with the problems found so far.
type stack struct {
	layers   []machineconfig.Layer
	problems machineconfig.Problems
	// err is the first error that is about the command line, not about a file's content.
	err error
}

func (s stack) with(more stack) stack {
	return stack{slices.Concat(s.layers, more.layers), slices.Concat(s.problems, more.problems), cmp.Or(s.err, more.err)}
}

func (s stack) failure() error { return cmp.Or(s.err, s.problems.Err()) }

// reader reads the arguments of -f and -p.
type reader struct {
	*term.Term

	stdinUsed bool
}

// base reads a file or a config directory. With neither, patches apply to an empty config.
func (r *reader) base(name string) stack {
	if name == "" {
		return stack{layers: []machineconfig.Layer{plan.EmptyConfig()}}
	}

	if !IsDir(name) {
		read := r.file(name)

		// A failed export or template often leaves an empty file.
		if len(read.layers) == 1 && len(bytes.TrimSpace(read.layers[0].Data)) == 0 {
			read.problems = machineconfig.Problems{{Severity: machineconfig.SeverityWarning, Code: "empty-config", Position: machineconfig.Position{File: read.layers[0].Name}, Message: "the config is empty", Hint: "to work on patches only, omit -f"}}
		}

		return read
	}

	layers, problems := machineconfig.ReadDir(name)
	if layers == nil && problems.Err() == nil {
		return stack{err: fmt.Errorf("there is no %s; for a directory of patches, use -p", filepath.Join(name, "config.yaml"))}
	}

	return stack{layers: layers, problems: problems}
}

// ReadConfig reads the argument of -f.
func ReadConfig(t *term.Term, name string) ([]machineconfig.Layer, error) {
	read := (&reader{Term: t}).base(name)

	return read.layers, read.failure()
}

// ReadPatches reads the arguments of -p.
func ReadPatches(t *term.Term, arguments []string) ([]machineconfig.Layer, error) {
	read := (&reader{Term: t}).patches(arguments)

	return read.layers, read.failure()
}

// patches reads each argument as @FILE, a file, a directory, "-" or an inline patch.
func (r *reader) patches(arguments []string) (read stack) {
	for i, argument := range arguments {
		name, isFile := strings.CutPrefix(argument, "@")

		switch _, err := os.Stat(name); {
		case !isFile && err != nil && name != "-" && looksInline(argument):
			read.layers = append(read.layers, machineconfig.Layer{Name: fmt.Sprintf("<patch %d>", i+1), Data: []byte(argument)})
		case IsDir(name):
			layers, problems := machineconfig.ReadPatches(name)
			read = read.with(stack{layers: layers, problems: problems})
		default:
			read = read.with(r.file(name))
		}
	}

	return read
}

// looksInline treats anything with YAML punctuation as a patch, so that no error prints a secret as
// a file name. The colon of a Windows drive does not count.
func looksInline(argument string) bool {
	return argument == "" || strings.ContainsAny(strings.TrimPrefix(argument, filepath.VolumeName(argument)), ":{[=#\n")
}

// IsDir reports whether name is a directory.
func IsDir(name string) bool {
	info, err := os.Stat(name)

	return err == nil && info.IsDir()
}

// file reports an unreadable file as a problem, like any other error in the input.
func (r *reader) file(name string) stack {
	source := r.In

	switch {
	case name == "-" && r.stdinUsed:
		return stack{err: term.Usagef(`"-" can be given only once`)}
	case name == "-":
		name, r.stdinUsed = "<stdin>", true
	default:
		file, err := os.Open(name)
		if err != nil {
			return unreadable(name, err)
		}

		defer func() { _ = file.Close() }()

		source = file
	}

	layer, err := machineconfig.Read(name, source)
	if err != nil {
		return unreadable(name, err)
	}

	return stack{layers: []machineconfig.Layer{layer}}
}

func unreadable(name string, err error) stack {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}

	return stack{problems: machineconfig.Problems{{
		Severity: machineconfig.SeverityError, Code: "unreadable", Position: machineconfig.Position{File: name}, Message: "cannot be read: " + err.Error(), Hint: "check its name",
	}}}
}
