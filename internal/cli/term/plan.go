package term

import (
	"slices"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

// Plan prints a change in the kubelet's terms.
func (t *Term) Plan(plan *keelsonv1.Plan) {
	if len(plan.GetChanges()) == 0 {
		t.Printf("Nothing changes for the kubelet.")

		return
	}

	for _, c := range plan.GetChanges() {
		switch key, from, to := c.GetKey(), c.GetFrom(), c.GetTo(); {
		case from == "":
			t.Out.Line(Green, "+ "+key+": "+to)
		case to == "":
			t.Out.Line(Red, "- "+key+": "+from)
		case from == to:
			t.Out.Line(Yellow, "~ "+key+": changes, where it is masked")
		default:
			t.Out.Line(Yellow, "~ "+key+": "+from+" -> "+to)
		}
	}

	t.Printf("")

	for _, c := range plan.GetCosts() {
		t.Printf("This change %s.", c.GetMessage())
	}

	if !slices.ContainsFunc(plan.GetCosts(), func(c *keelsonv1.Cost) bool { return c.GetCode() == "restart" }) {
		t.Printf("The kubelet does not restart.")
	}
}
