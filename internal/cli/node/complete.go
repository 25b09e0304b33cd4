package node

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/pkg/client"
	"github.com/keelson-project/keelson/resources"
)

// completeResource asks the first node. If that fails, it completes the built-in types.
func (c *Connection) completeResource(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
	defer cancel()

	var words []string

	if peers, err := c.peers(); err == nil && len(args) < 2 {
		_ = peers[0].with(ctx, func(agent *client.Client) error {
			if len(args) == 0 {
				words = typeNames(ctx, agent)
			} else {
				words = ids(ctx, agent, args[0])
			}

			return nil
		})
	}

	if len(args) == 0 && len(words) == 0 {
		for _, r := range resources.All() {
			words = append(words, r.ResourceDefinition().Aliases...)
		}
	}

	// The shell does not escape these.
	words = slices.DeleteFunc(words, func(word string) bool {
		return !strings.HasPrefix(word, typed) || strings.ContainsFunc(word, func(c rune) bool { return !unicode.IsPrint(c) })
	})

	return slices.Compact(slices.Sorted(slices.Values(words))), cobra.ShellCompDirectiveNoFileComp
}

func typeNames(ctx context.Context, agent *client.Client) (names []string) {
	definitions, _ := safe.StateListAll[*meta.ResourceDefinition](ctx, agent.State())
	for definition := range definitions.All() {
		names = append(names, definition.TypedSpec().Aliases...)
	}

	return names
}

func ids(ctx context.Context, agent *client.Client, typeName string) (found []string) {
	definition, err := agent.FindType(ctx, typeName)
	if err != nil {
		return nil
	}

	list, _ := agent.State().List(ctx, query{definition: definition}.kind())
	for _, r := range list.Items {
		found = append(found, r.Metadata().ID())
	}

	return found
}
