// Package offline has the commands that work on files alone. They read nothing else from the
// machine, and run no program but the kubelet that validate is given.
package offline

import (
	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/internal/cli/term"
)

// Commands returns the offline commands. askNode serves explain when it is given no files.
func Commands(t *term.Term, askNode Explainer) []*cobra.Command {
	return []*cobra.Command{validate(t), render(t), merge(t), diff(t), explain(t, askNode), initial(t), schema(t)}
}
