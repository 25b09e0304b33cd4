package cluster

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
)

type invitation struct {
	Command      string    `json:"command"`
	Endpoint     string    `json:"endpoint"`
	Token        string    `json:"token"`
	CACertHashes []string  `json:"caCertHashes"`
	Expires      time.Time `json:"expires,omitzero"`
}

func token(t *term.Term, c *connection) *cobra.Command {
	command := &cobra.Command{
		Use:     "token",
		Short:   "Create a bootstrap token, and print the command that joins a host with it",
		Example: "  keelson cluster token --ttl 1h",
		Args:    cobra.NoArgs,
	}
	ttl := command.Flags().Duration("ttl", 24*time.Hour, "how long the token is valid; 0 means that it never expires")
	description := command.Flags().String("description", "made by keelson cluster token", "a `TEXT` to store with the token")
	format := term.AddFormat(command, term.Text, term.JSON, term.YAML)

	command.RunE = func(command *cobra.Command, _ []string) error {
		var expires time.Time

		if *ttl < 0 {
			return term.Usagef("--ttl cannot be negative; 0 makes a token that never expires")
		} else if *ttl > 0 {
			expires = time.Now().Add(*ttl).UTC().Truncate(time.Second)
		}

		admin, err := c.open(command.Context())
		if err != nil {
			return err
		}

		in, err := admin.CreateToken(command.Context(), *description, expires)
		if err != nil {
			return err
		}

		if format.Name != term.Text {
			return t.Value(format.Name, invitation{joinCommand(in), in.Endpoint, in.Token.Reveal(), in.Pins, expires})
		}

		expiry := "never expires"
		if *ttl > 0 {
			expiry = "expires at " + expires.Format(time.RFC3339)
		}

		t.Printf("%s", joinCommand(in))
		t.Notef("The token %s. To revoke it: kubectl -n kube-system delete secret bootstrap-token-%s", expiry, in.Token.ID)

		return nil
	}

	return command
}

func joinCommand(in bootstrap.JoinArgs) string {
	endpoint := strings.TrimPrefix(in.Endpoint, "https://")

	// An IPv6 address has brackets, which a shell would expand as a glob.
	if strings.Trim(strings.ToLower(endpoint), "abcdefghijklmnopqrstuvwxyz0123456789.:-") != "" {
		endpoint = "'" + strings.ReplaceAll(endpoint, "'", `'\''`) + "'"
	}

	const pinFlag = " --discovery-token-ca-cert-hash "

	return "keelson join " + endpoint + " --token " + in.Token.Reveal() + pinFlag + strings.Join(in.Pins, pinFlag)
}
