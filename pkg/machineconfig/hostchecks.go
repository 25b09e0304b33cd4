package machineconfig

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Check is one of the operator's checks in HostConfig, which a change has to pass. It has either a Command or a URL.
type Check struct {
	Name    string
	Command []string
	URL     string
	Timeout time.Duration
	// Required is false for a check whose failure is only reported.
	Required bool
}

func checksShape() *shape {
	return mapOf("checks", "Your own checks, by name, which run before and after a change.", object("",
		list("command", "A program and its arguments. The check passes if it exits with 0.", text("", "").allowTemplates()).replace(),
		text("url", "A URL to get. The check passes if the status is from 200 to 399."),
		text("timeout", "How long one attempt may take. Default: 10s."),
		boolean("required", "Whether a failure rolls the change back. Default: true."),
	))
}

func (d decoder) checks() (checks []Check) {
	for _, given := range d.at("HostConfig.checks").items() {
		if !given.invalid {
			checks = append(checks, d.check(given))
		}
	}

	slices.SortFunc(checks, func(a, b Check) int { return cmp.Compare(a.Name, b.Name) })

	return checks
}

func (d decoder) check(given setting) Check {
	required, set := given.get("required").boolean()
	command, url := given.child("command"), given.child("url")
	check := Check{
		Name: given.key, Command: command.texts(), URL: parseValue(d, url, parseWebURL),
		Timeout: cmp.Or(parseValue(d, given.child("timeout"), parseTimeout), 10*time.Second), Required: required || !set,
	}

	switch {
	case len(validation.IsValidLabelValue(check.Name)) > 0 || check.Name == "":
		d.fail(codeBadValue, given.keyAt.position(), given.keyPath, "this is not a valid name for a check", `use up to 63 letters, digits, "-", "_" and "."`)
	case command.isEmpty() && url.isEmpty():
		d.fail(codeMissing, given.keyAt.position(), given.keyPath, "the check has no command and no url", "add one of the two")
	case !command.isEmpty() && !url.isEmpty():
		d.fail(codeBadValue, url.position(), url.keyPath, "the check has both a command and a url", "split it into two checks")
	}

	return check
}

func parseTimeout(text string) (time.Duration, error) {
	if timeout, err := time.ParseDuration(text); err == nil && timeout > 0 {
		return timeout, nil
	}

	return 0, errors.New("write a positive duration with its unit, such as 10s")
}
