// Package planpb converts plans and explanations to API messages, for both the daemon and the offline commands.
package planpb

import (
	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// Describe returns the plan of a change, with secrets masked unless showSecrets is set.
func Describe(from, to plan.Side, showSecrets bool) *keelsonv1.Plan {
	changes, costs := plan.Diff(from, to)
	described := &keelsonv1.Plan{}

	for _, c := range changes {
		if !showSecrets {
			c.From, c.To = machineconfig.MaskValue(c.From, c.Path...), machineconfig.MaskValue(c.To, c.Path...)
		}

		described.Changes = append(described.Changes, &keelsonv1.Change{Key: c.Key, From: string(c.From), To: string(c.To)})
	}

	for _, c := range costs {
		described.Costs = append(described.Costs, &keelsonv1.Cost{Code: c.Code, Message: c.Message})
	}

	return described
}
