// Package offline has the commands that work only on files. They read nothing else from the
// machine, and run no program except the kubelet given to validate.
package offline

import (
	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/internal/cli/term"
)

// Commands returns the offline commands. explain uses askNode when it is given no files.
func Commands(t *term.Term, askNode Explainer) []*cobra.Command {
	return []*cobra.Command{validate(t), render(t), merge(t), diff(t), explain(t, askNode), initConfig(t), schema(t)}
}
