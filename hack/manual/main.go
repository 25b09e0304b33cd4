// Command manual writes the files that are installed under share/: man pages, shell completions, Keelson's
// licence, and the licences of the modules in each built PROGRAM. Run it in the repository's root:
//
//	go run ./hack/manual KEELSOND DIRECTORY PROGRAM...
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/keelson-project/keelson/internal/cli"
)

func main() {
	if len(os.Args) < 4 {
		fmt.Fprintln(os.Stderr, "usage: manual KEELSOND DIRECTORY PROGRAM...")
		os.Exit(2)
	}

	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, daemon, dir string, programs []string) error {
	// The daemon does not export its flags, so they are read from its help.
	help, helpErr := exec.CommandContext(ctx, daemon, "--help").Output()
	version, versionErr := exec.CommandContext(ctx, daemon, "--version").Output()
	licence, licenceErr := os.ReadFile("LICENSE")
	thirdParty, noticesErr := notices(ctx, programs)

	if err := errors.Join(helpErr, versionErr, licenceErr, noticesErr); err != nil {
		return err
	}

	source := strings.Replace(strings.TrimSpace(string(version)), "keelsond", "Keelson", 1)
	files := commandPages(cli.Commands(), source)
	files["man/man8/keelsond.8"] = daemonPage(string(help), source)
	files["doc/keelson/LICENSE"], files["doc/keelson/THIRD_PARTY_NOTICES"] = string(licence), thirdParty

	for shell, name := range map[string]string{
		"bash": "bash-completion/completions/keelson", "zsh": "zsh/site-functions/_keelson",
		"fish": "fish/vendor_completions.d/keelson.fish", "powershell": "doc/keelson/keelson.ps1",
	} {
		var script bytes.Buffer
		if cli.Run(ctx, []string{"completion", shell}, os.Stdin, &script, os.Stderr) != 0 {
			return fmt.Errorf("`keelson completion %s` failed", shell)
		}

		files[name] = script.String()
	}

	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
			return err
		}
	}

	return nil
}
