//go:build linux

package surface_test

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/cli"
)

func walk(command *cobra.Command, visit func(*cobra.Command)) {
	visit(command)

	for _, below := range command.Commands() {
		walk(below, visit)
	}
}

func daemonHelp(t *testing.T) string { return run(t, "run", "./cmd/keelsond", "--help") }

func commandLines(t *testing.T) (lines []string) {
	walk(cli.Commands(), func(command *cobra.Command) {
		lines = append(lines, command.CommandPath())

		command.NonInheritedFlags().VisitAll(func(f *pflag.Flag) {
			line := command.CommandPath() + " --" + f.Name
			if lines = append(lines, line+" "+f.Value.Type()+" = "+cmp.Or(f.DefValue, `""`)); f.Shorthand != "" {
				lines = append(lines, line+" is -"+f.Shorthand)
			}
		})
	})

	for _, flag := range regexp.MustCompile(`(?m)^ +(--\S+)`).FindAllStringSubmatch(daemonHelp(t), -1) {
		lines = append(lines, "keelsond "+flag[1])
	}

	return lines
}

func TestTheManualListsTheCommands(t *testing.T) {
	const file = "../../../docs/commands.md"

	page := "# Commands\n\n`make generate` writes this page from the programs' own help.\n\n## keelsond\n\n```text\n" + daemonHelp(t) + "```\n"

	walk(cli.Commands(), func(command *cobra.Command) {
		if strings.HasPrefix(command.CommandPath(), "keelson completion ") {
			return
		}

		page += fmt.Sprintf("\n## %s\n\n%s.\n\n```text\n%s\n%s```\n", command.CommandPath(), command.Short,
			strings.TrimSuffix(command.UseLine(), " [flags]"), command.NonInheritedFlags().FlagUsages())
	})

	if updating() {
		require.NoError(t, os.WriteFile(file, []byte(page), 0o644))
	}

	written, _ := os.ReadFile(file)
	assert.Equal(t, page, string(written), "run `make generate`")
}
