package term

import (
	"encoding/json"
	"slices"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

// Plan prints how a change affects the kubelet's settings, and what it costs.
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
			t.Out.Line(Yellow, "~ "+key+": a masked value changes")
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

// planData returns a plan whose values are real JSON. The API carries them as strings.
func planData(plan *keelsonv1.Plan) any {
	type change struct {
		Key  string          `json:"key"`
		From json.RawMessage `json:"from,omitempty"`
		To   json.RawMessage `json:"to,omitempty"`
	}

	type cost struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}

	encoded := struct {
		Changes []change `json:"changes"`
		Costs   []cost   `json:"costs"`
		Files   []string `json:"files,omitempty"`
	}{[]change{}, []cost{}, plan.GetFiles()}

	for _, c := range plan.GetChanges() {
		encoded.Changes = append(encoded.Changes, change{c.GetKey(), json.RawMessage(c.GetFrom()), json.RawMessage(c.GetTo())})
	}

	for _, c := range plan.GetCosts() {
		encoded.Costs = append(encoded.Costs, cost{c.GetCode(), c.GetMessage()})
	}

	return encoded
}
