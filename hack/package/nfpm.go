package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/unitfile"
)

//go:embed nfpm.yaml
var nfpmConfig []byte

//go:embed service.sh
var serviceFunctions string

//go:embed sysusers.conf
var sysusers []byte

// scripts returns what dpkg and rpm run when the package is installed, upgraded or removed.
func scripts() tree {
	script := func(lines ...string) []byte {
		return []byte(serviceFunctions + "\n" + strings.Join(lines, "\n") + "\n")
	}

	return tree{
		// Whether the unit is enabled is a setting, which dpkg keeps until a purge.
		"deb/postinst": script(`if [ "$1" = configure ] && [ -z "$2" ]; then enable_unit; fi`, "start_daemon"),
		"deb/prerm":    script(`if [ "$1" = remove ]; then stop_daemon; fi`),
		"deb/postrm":   script(`case $1 in remove) reload_units ;; purge) disable_unit; reload_units ;; esac`),
		// rpm passes the number of versions that will be installed after this step.
		"rpm/post":   script(`if [ "$1" = 1 ]; then enable_unit; fi`, "start_daemon"),
		"rpm/preun":  script(`if [ "$1" = 0 ]; then stop_daemon; disable_unit; fi`),
		"rpm/postun": script("reload_units"),
	}
}

// linuxPackages runs nfpm, and returns the .deb and the .rpm.
func (r release) linuxPackages(ctx context.Context, arch string, files tree) (tree, error) {
	inputs := scripts()
	inputs["nfpm.yaml"] = nfpmConfig
	inputs[unitPath] = unitfile.For("/usr")

	for name, content := range files {
		if strings.HasPrefix(name, "share/man/") {
			name, content = name+".gz", gzipped(content)
		}

		inputs[name] = content
	}

	dir := r.workDir + "/nfpm-" + arch
	if err := errors.Join(inputs.write(dir), os.Mkdir(dir+"/out", 0o755)); err != nil {
		return nil, err
	}

	// dpkg and rpm sort a version with a tilde before the same version without one.
	version := strings.Replace(r.version[1:], "-", "~", 1)

	for _, packager := range []string{"deb", "rpm"} {
		command := exec.CommandContext(ctx, r.nfpm, "package", "--packager", packager, "--target", "out")
		command.Dir, command.Env = dir, []string{"VERSION=" + version, "ARCH=" + arch, fmt.Sprint("SOURCE_DATE_EPOCH=", r.date.Unix())}

		if out, err := command.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("build the .%s with %s: %w\n%s", packager, r.nfpm, err, out)
		}
	}

	return readTree(dir + "/out")
}
