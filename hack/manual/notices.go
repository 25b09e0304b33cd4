package main

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

const noticesHeader = `Keelson's programs include the Go modules named below, unmodified. Each group of names is followed by its licence or notice.
To get the source code of a module, run: go mod download -json MODULE@VERSION
The programs also include the Go standard library, which has the same licence as golang.org/x/sys.
`

// notices returns the licences and notices of the modules that are linked into the programs.
func notices(ctx context.Context, programs []string) (string, error) {
	dirs := map[string]string{}

	for _, program := range programs {
		if err := addSourceDirs(ctx, dirs, program); err != nil {
			return "", fmt.Errorf("list the dependencies of %s: %w", program, err)
		}
	}

	// Most modules use one of a few licences, so each text is printed once.
	filesByText := map[string]string{}
	licenceName := regexp.MustCompile(`^(LICEN[CS]E|COPYING|NOTICE|PATENTS)`)

	for _, name := range slices.Sorted(maps.Keys(dirs)) {
		entries, err := os.ReadDir(dirs[name])
		if err != nil {
			return "", err
		}

		for _, entry := range entries {
			if licenceName.MatchString(entry.Name()) && !entry.IsDir() {
				text, err := os.ReadFile(dirs[name] + entry.Name())
				if err != nil {
					return "", err
				}

				filesByText[string(text)] += name + entry.Name() + "\n"
			}
		}
	}

	var sections []string
	for text, files := range filesByText {
		sections = append(sections, "\n"+strings.Repeat("=", 80)+"\n"+files+"\n"+text)
	}

	slices.Sort(sections)

	return noticesHeader + strings.Join(sections, ""), nil
}

// addSourceDirs maps MODULE@VERSION/SUBDIRECTORY/ to its path, for each package in a program and the directories
// above it. Code that a module has copied from another project has its own licence in a subdirectory.
func addSourceDirs(ctx context.Context, dirs map[string]string, program string) error {
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return err
	}

	const format = "{{if and .Module (not .Module.Main)}}{{.Module}}\t{{.Module.Dir}}\t{{.Dir}}{{end}}"

	list := exec.CommandContext(ctx, "go", "list", "-deps", "-f", format, info.Path)
	list.Env, list.Stderr = os.Environ(), os.Stderr

	for _, setting := range info.Settings {
		if slices.Contains([]string{"GOOS", "GOARCH", "CGO_ENABLED"}, setting.Key) {
			list.Env = append(list.Env, setting.Key+"="+setting.Value)
		}
	}

	out, err := list.Output()

	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		module, root := strings.Replace(fields[0], " ", "@", 1), fields[1]
		subdir := ""

		for element := range strings.SplitSeq(strings.TrimPrefix(fields[2], root), "/") {
			subdir += element + "/"
			dirs[module+subdir] = root + subdir
		}
	}

	return err
}
