package diagnosis

import (
	"slices"

	"github.com/keelson-project/keelson/internal/plan"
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
			if !reported[warning] && !slices.ContainsFunc(earlier, func(known string) bool { return plan.SameWarning(known, warning) }) {
				warnings = append(warnings, warning)
			}
		}
	}

	return warnings
}
