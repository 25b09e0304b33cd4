package offline

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/internal/kubeletconfig/vet"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func validate(t *term.Term) *cobra.Command {
	command := &cobra.Command{
		Use:     "validate",
		Short:   "Report all errors and warnings in a config and its patches",
		Example: "  keelson validate -f /etc/keelson\n  keelson validate -p patches/ --kubelet /usr/bin/kubelet --strict",
		Args:    noArguments,
	}
	in, format := addInput(t, command), term.AddFormat(command, term.Text, term.JSON, term.YAML)
	binary := command.Flags().String("kubelet", "", "also validate the result with this kubelet `BINARY`; this has no side effects")
	strict := command.Flags().Bool("strict", false, "fail on warnings too")

	command.RunE = func(command *cobra.Command, _ []string) error {
		switch {
		case in.file == "" && in.patchArguments == nil:
			return term.Usagef("there is nothing to validate; give a config with -f, or a patch with -p")
		case *binary != "" && in.version != "":
			return term.Usagef("--kubelet sets the version, so omit --kubelet-version")
		}

		o := in.evaluateWithKubelet(command.Context(), *binary)
		if o.err != nil {
			return o.err
		}

		return in.printValidation(o, format.Name, *strict)
	}

	return command
}

func (in *input) evaluateWithKubelet(ctx context.Context, binary string) *result {
	if binary == "" {
		return in.evaluate()
	}

	var err error
	if in.version, err = vet.Version(ctx, binary); err != nil {
		return stack{err: fmt.Errorf("%w; give --kubelet a kubelet that runs on this machine", err)}.load()
	}

	// The kubelet stops at its first error, which would only repeat one that is already reported.
	o := in.evaluate()
	if o.failure() == nil {
		findings, err := vet.Check(ctx, binary, o.plan.Inputs, o.plan.Spec)
		o.problems, o.err = plan.AppendFindings(o.problems, o.config, findings), err
	}

	return o
}

func (in *input) printValidation(o *result, format string, strict bool) error {
	errors, warnings := len(o.problems.Lines(machineconfig.SeverityError)), len(o.problems.Lines(machineconfig.SeverityWarning))

	// A feature that is switched off on purpose is no mistake, so --strict allows it.
	valid := errors == 0 && (!strict || !slices.ContainsFunc(o.problems, func(p machineconfig.Problem) bool {
		return p.Severity == machineconfig.SeverityWarning && p.Code != "switched-off"
	}))

	if format == term.Text {
		_ = in.report(o.stack)

		in.Printf("%s: %s, %s", map[bool]string{true: "valid", false: "not valid"}[valid], counted(errors, "error"), counted(warnings, "warning"))
	} else {
		findings := in.findings(o.stack)
		for i, f := range findings {
			if len(f.Excerpt) > 4*excerptWidth {
				before, after := window(f.Excerpt, f.Column)
				findings[i].Excerpt = before + after
			}
		}

		if err := in.Value(format, struct {
			Valid    bool      `json:"valid"`
			Problems []finding `json:"problems"`
		}{valid, findings}); err != nil {
			return err
		}
	}

	if !valid {
		return term.ErrReported
	}

	return nil
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}

	return fmt.Sprintf("%d %ss", n, noun)
}
