package report

import (
	"errors"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/siderolabs/gen/xslices"
)

// Line formats a problem as "position: field: message; hint", and omits the empty parts.
func Line(position, field, message, hint string) string {
	line := strings.Join(slices.DeleteFunc([]string{position, field, message}, func(part string) bool { return part == "" }), ": ")
	if hint != "" {
		line += "; " + hint
	}

	return line
}

// Err returns an error that prints one problem per line, or nil if there are no lines.
func Err(lines []string) error {
	all := &multierror.Error{Errors: xslices.Map(lines, errors.New), ErrorFormat: func(errs []error) string {
		return strings.Join(xslices.Map(errs, error.Error), "\n")
	}}

	return all.ErrorOrNil()
}
