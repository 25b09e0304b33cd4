package node

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net"
	"os/user"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/platform/pki"
)

const year = 365 * 24 * time.Hour

func certificates(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "pki init|client|revoke",
		Short: "Create and revoke the certificates for keelsond --listen and its clients",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return term.Usagef("pki takes init, client or revoke") },
	}
	command.AddCommand(initPKI(t), clientPKI(t, c), revokePKI(t))

	return command
}

func initPKI(t *term.Term) *cobra.Command {
	command := &cobra.Command{
		Use:   "init --dir DIR --host NAME...",
		Short: "Create a node's certificate, and a CA if there is none",
		Long: "Create a certificate for a node, and a CA in --dir if there is none. Run it again to renew the certificate, or for another node.\n" +
			"The daemon needs ca.crt, server.crt and server.key. Anyone with ca.key can issue admin certificates, so keep it off the nodes.",
		Example: "  keelson pki init --dir ca --host worker-1 --host 192.0.2.11 --out worker-1",
		Args:    cobra.NoArgs,
	}
	dir := command.Flags().String("dir", "", "the CA's `directory`")
	hosts := command.Flags().StringSlice("host", nil, "a `name` or address that clients use to reach the node; can be repeated")
	out := command.Flags().String("out", "", "the `directory` for the daemon's files (default: --dir)")
	ttl := command.Flags().Duration("ttl", year, "how long the node's certificate is valid")

	command.RunE = func(*cobra.Command, []string) error {
		if err := cmp.Or(checkCommon(*dir, *ttl), checkHosts(*hosts)); err != nil {
			return err
		}

		authority, err := pki.OpenAuthority(*dir)
		if errors.Is(err, pki.ErrNoAuthority) {
			if authority, err = pki.CreateAuthority(*dir); err == nil {
				t.Notef("Created a CA in %s. Do not copy its %s to the nodes.", *dir, pki.CAKeyFile)
			}
		}

		if err != nil {
			return err
		}

		to := cmp.Or(*out, *dir)

		pair, err := authority.WriteServer(to, *hosts, *ttl)
		if err == nil {
			t.Printf("%s has %s, %s and %s for keelsond's --pki-dir. They are valid for %s until %s.",
				to, pki.CAFile, pki.ServerFile, pki.ServerKeyFile, strings.Join(*hosts, ", "), pair.Expires.Format(time.DateOnly))
		}

		return err
	}

	return command
}

func checkCommon(dir string, ttl time.Duration) error {
	if dir == "" {
		return term.Usagef("give --dir, the CA's directory")
	} else if ttl < time.Second {
		return term.Usagef("--ttl must be at least 1s, such as 720h")
	}

	return nil
}

func checkHosts(hosts []string) error {
	if len(hosts) == 0 {
		return term.Usagef("give --host, a name or an address that clients use to reach the node")
	}

	for _, host := range hosts {
		if net.ParseIP(host) == nil && len(validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimPrefix(host, "*.")))) > 0 {
			return term.Usagef("--host %q is neither a DNS name nor an address; give it without a port or a scheme", host)
		}
	}

	return nil
}

func clientPKI(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "client --dir DIR --role ROLE",
		Short: "Print a client config, in talosconfig format",
		Long: "Print a client config with a new certificate and its key, for --client-config or talosctl's --talosconfig.\n" +
			"It lists the nodes given with --node, or else the first host of server.crt in --dir.",
		Example: "  (umask 077; keelson pki client --dir ca --role reader --name alice --node worker-1 > client.yaml)",
		Args:    cobra.NoArgs,
	}
	dir := command.Flags().String("dir", "", "the CA's `directory`")
	roleName := command.Flags().String("role", "", "reader, operator or admin")
	name := command.Flags().String("name", "", "the caller's name in the nodes' logs (default: your user name)")
	ttl := command.Flags().Duration("ttl", year, "how long the certificate is valid")
	format := term.AddFormat(command, term.YAML, term.JSON)
	_ = command.RegisterFlagCompletionFunc("role", cobra.FixedCompletions([]string{"reader", "operator", "admin"}, cobra.ShellCompDirectiveNoFileComp))

	command.RunE = func(*cobra.Command, []string) error {
		role, err := pki.ParseRole(*roleName)
		if err != nil {
			return term.Usagef("--role: %v", err)
		}

		if current, err := user.Current(); *name == "" && err == nil {
			*name = current.Username
		}

		if err := cmp.Or(checkCommon(*dir, *ttl), checkName(*name)); err != nil {
			return err
		}

		authority, err := pki.OpenAuthority(*dir)
		if err != nil {
			return err
		}

		pair, err := authority.Client(*name, role, *ttl)
		if err != nil {
			return err
		}

		nodes := c.nodes
		if host := pki.ServerHost(*dir); len(nodes) == 0 && host != "" {
			nodes = []string{host}
		}

		t.Notef("This config grants the role %s to %q until %s. It contains a private key. Its serial number is %s.",
			role, *name, pair.Expires.Format(time.DateOnly), pki.FormatSerial(pair.Serial))

		return t.Value(format.Name, clientConfig(nodes, authority.Bundle, pair))
	}

	return command
}

func checkName(name string) error {
	if name == "" || len(name) > 64 || strings.ContainsFunc(name, func(c rune) bool { return !unicode.IsPrint(c) }) {
		return term.Usagef("--name must have 1 to 64 printable characters")
	}

	return nil
}

type talosconfig struct {
	Context  string                  `json:"context"`
	Contexts map[string]talosContext `json:"contexts"`
}

type talosContext struct {
	Endpoints []string `json:"endpoints,omitempty"`
	Nodes     []string `json:"nodes,omitempty"`
	CA        string   `json:"ca"`
	Crt       string   `json:"crt"`
	Key       string   `json:"key"`
}

// clientConfig lists at most one endpoint: talosctl uses any endpoint for any node, and agents do not proxy calls.
func clientConfig(nodes []string, ca []byte, pair pki.Pair) talosconfig {
	encode := base64.StdEncoding.EncodeToString

	return talosconfig{Context: "keelson", Contexts: map[string]talosContext{"keelson": {
		Endpoints: nodes[:min(len(nodes), 1)], Nodes: nodes, CA: encode(ca), Crt: encode(pair.Certificate), Key: encode(pair.Key),
	}}}
}
