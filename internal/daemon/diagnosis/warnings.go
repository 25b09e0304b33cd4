package diagnosis

import (
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/platform/doctor"
)

// warnings returns the controllers' warnings without duplicates. It omits the host checks that are
// already reported as a cause or an effect.
func (f Facts) warnings(linked map[string]bool) (warnings []string) {
	reported := map[string]bool{}

	for _, c := range f.Checks {
		reported[doctor.Warning(c.Metadata().ID(), *c.TypedSpec())] = linked[check+c.Metadata().ID()]
	}

	// The apply loop sorts first by name. Its copy of a config warning is kept, since it has the file and line.
	for _, status := range f.Controllers {
		earlier := warnings // one controller may give the same message for two fields

		for _, warning := range status.TypedSpec().Warnings {
			message := bareMessage(warning)

			if !reported[warning] && !slices.ContainsFunc(earlier, func(known string) bool { return strings.Contains(known, message) }) {
				warnings = append(warnings, warning)
			}
		}
	}

	return warnings
}

// bareMessage returns the message of a warning in the form "FIELD: MESSAGE; HINT" or
// "FIELD: MESSAGE (HINT)". The field is dropped because a config can spell it in two ways.
func bareMessage(warning string) string {
	if field, rest, ok := strings.Cut(warning, ": "); ok && !strings.Contains(field, " ") {
		warning = rest
	}

	message, _, _ := strings.Cut(strings.ReplaceAll(warning, " (", "; "), "; ")

	return message
}
