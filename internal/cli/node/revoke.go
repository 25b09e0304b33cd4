package node

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/pkg/client"
)

func revokePKI(t *term.Term) *cobra.Command {
	command := &cobra.Command{
		Use:   "revoke --dir DIR SERIAL|CLIENT_CONFIG...",
		Short: "Revoke client certificates",
		Long: "Add client certificates to ca.crl in --dir, the CA's revocation list. Copy that file to each node's --pki-dir, where it takes effect without a restart.\n" +
			"Give a certificate's client config or its serial number. keelson pki client prints the number, and the nodes log it as \"serial\".",
		Example: "  keelson pki revoke --dir ca alice.yaml\n  keelson pki revoke --dir ca 5d1c0e7a9b3f48d2a6c4e8f0b1d3957a2c4e6f80",
	}
	dir := command.Flags().String("dir", "", "the CA's `directory`")

	command.RunE = func(_ *cobra.Command, args []string) error {
		if *dir == "" || len(args) == 0 {
			return term.Usagef("give --dir, the CA's directory, and the serial number or client config of each certificate to revoke")
		}

		authority, err := pki.OpenAuthority(*dir)
		if err != nil {
			return err
		}

		serials := make([]*big.Int, len(args))
		for i, arg := range args {
			if serials[i], err = serialOf(arg, authority); err != nil {
				return err
			}
		}

		total, err := authority.Revoke(serials...)
		if err != nil {
			return err
		}

		for _, serial := range serials {
			t.Printf("Revoked %s.", pki.FormatSerial(serial))
		}

		t.Notef("Copy %s to each node's --pki-dir; until then, that node accepts the certificate. Revoked in all: %d.", filepath.Join(*dir, pki.CRLFile), total)

		return nil
	}

	return command
}

// serialOf takes a serial number, or the path of a client config.
func serialOf(arg string, authority *pki.Authority) (*big.Int, error) {
	if serial, ok := pki.ParseSerial(arg); ok {
		return serial, nil
	} else if _, err := os.Stat(arg); err != nil {
		return nil, term.Usagef("%q is neither a file nor a whole serial number; to find a user's number, run `journalctl -u keelson | grep serial` on a node", arg)
	}

	config, err := client.LoadConfig(arg)
	if err != nil {
		return nil, fmt.Errorf("%w; give a file from `keelson pki client`, or a serial number", err)
	}

	certificate := config.TLS.Certificates[0].Leaf
	if !authority.Issued(certificate) {
		return nil, fmt.Errorf("another CA issued the certificate in %s; give that CA's --dir", arg)
	}

	return certificate.SerialNumber, nil
}
