package offline

import (
	"bytes"
	"cmp"

	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/k8s"
)

// rendered is the part of a KubeletSpec that does not depend on a node. Every key is always present.
type rendered struct {
	Image                    string       `yaml:"image"`
	Args                     []string     `yaml:"args"`
	Config                   k8s.Document `yaml:"config"`
	ExpectedNodename         string       `yaml:"expectedNodename"`
	ExtraMounts              []k8s.Mount  `yaml:"extraMounts"`
	CredentialProviderConfig k8s.Document `yaml:"credentialProviderConfig"`
}

func render(t *term.Term) *cobra.Command {
	command := &cobra.Command{
		Use:     "render",
		Short:   "Print the KubeletSpec that results from a config and its patches",
		Example: "  keelson render -p 'machine: {kubelet: {extraConfig: {maxPods: 50}}}'\n  keelson render -f worker.yaml -p @small.yaml --hostname a --address 192.0.2.7/24",
		Args:    noArguments,
	}
	in, format := addInput(t, command), term.AddFormat(command, term.YAML, term.JSON)

	command.RunE = func(*cobra.Command, []string) error {
		o := in.evaluate()
		if err := in.report(o.stack); err != nil {
			return err
		}

		spec := o.plan.Spec

		text, err := term.MarshalYAML(rendered{spec.Image, spec.Args, spec.Config, spec.ExpectedNodename, spec.ExtraMounts, cmp.Or(spec.CredentialProviderConfig, "{}")})
		if err != nil {
			return err
		}

		return in.printMasked(format.Name, text)
	}

	return command
}

func merge(t *term.Term) *cobra.Command {
	command := &cobra.Command{
		Use:     "merge",
		Short:   "Print the machine config with its patches applied",
		Example: "  keelson merge -f worker.yaml -p patches/ --show-secrets > merged.yaml",
		Args:    noArguments,
	}
	in, format := addInput(t, command), term.AddFormat(command, term.YAML, term.JSON)

	command.RunE = func(*cobra.Command, []string) error {
		o := in.load()
		if err := in.report(o.stack); err != nil {
			return err
		}

		text, err := o.config.YAML()
		if err != nil {
			return err
		}

		return in.printMasked(format.Name, text)
	}

	return command
}

// printMasked prints a note if it masks anything, because the output may be redirected to a file.
func (in *input) printMasked(format string, text []byte) error {
	if *in.showSecrets {
		return in.Documents(format, text)
	}

	masked, err := machineconfig.Mask(text)
	if err != nil {
		return err
	}

	if bytes.Count(masked, []byte(mask.Hidden)) > bytes.Count(text, []byte(mask.Hidden)) {
		in.Notef("note[masked]: secrets are shown as ***; --show-secrets prints them")
	}

	return in.Documents(format, masked)
}
