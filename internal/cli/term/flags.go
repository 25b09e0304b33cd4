package term

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// The formats of -o.
const (
	Text = "text"
	JSON = "json"
	YAML = "yaml"
)

// Format is the value of -o. An allowed format that ends in "=" takes an argument.
type Format struct {
	Name, Argument string

	allowed []string
}

// AddFormat adds -o to a command. The first format is the default.
func AddFormat(command *cobra.Command, allowed ...string) *Format {
	f := &Format{Name: allowed[0], allowed: allowed}
	command.Flags().VarP(f, "output", "o", "output format: "+f.choices())
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))

	return f
}

func (f *Format) choices() string {
	return strings.ReplaceAll(strings.Join(f.allowed, ", "), "=", "=TEMPLATE")
}

// String implements pflag.Value.
func (f *Format) String() string { return f.Name }

// Type implements pflag.Value.
func (f *Format) Type() string { return "FORMAT" }

// Set implements pflag.Value.
func (f *Format) Set(text string) error {
	name, argument, hasArgument := strings.Cut(text, "=")
	if hasArgument {
		name += "="
	}

	if !slices.Contains(f.allowed, name) {
		return errors.New("use one of " + f.choices())
	}

	f.Name, f.Argument = name, argument

	return nil
}

// AddShowSecrets adds --show-secrets to a command.
func AddShowSecrets(command *cobra.Command) *bool {
	return command.Flags().Bool("show-secrets", false, "do not mask tokens, keys and other secrets")
}
