package rules

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

const (
	keyForm   = "use at most 63 letters, digits, - _ and . with a letter or digit at each end, after an optional lower-case domain and /"
	valueForm = "use at most 63 letters, digits, - _ and . with a letter or digit at each end, or nothing"
)

// CheckLabel reports a label's syntax errors, and returns true if there are none.
func CheckLabel(r *report.Report, path []string, key, value string) bool {
	return checkPair(r, report.BadLabel, "label", setting.Value{Raw: key, Path: path}, setting.Value{Raw: value, Path: path})
}

// RestrictedLabel reports whether a node is forbidden to set a label on itself.
func RestrictedLabel(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	domain = "." + domain

	return prefixed && (strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io")) &&
		!kubeletapis.IsKubeletLabel(key)
}

// CheckTaint validates an item of registerWithTaints.
func CheckTaint(r *report.Report, taint setting.Value) {
	checkPair(r, report.BadTaint, "taint", taint.Key("key"), taint.Key("value"))

	// The kubelet accepts an empty effect, but the API server then rejects the Node.
	effects := []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}
	if effect := taint.Key("effect"); !effect.Invalid() && !slices.Contains(effects, effect.Text()) {
		r.Errorf(report.BadTaint, effect.Path, "%s is not a valid taint effect", report.Quote(effect.Text())).
			Hintf("use NoSchedule, PreferNoSchedule or NoExecute").Suggest(effect.Text(), effects)
	}

	if added := taint.Key("timeAdded"); added.Set() {
		r.Errorf(report.BadTaint, added.Path, "a node cannot register with a taint that has a time").Hintf("remove it")
	}
}

func checkPair(r *report.Report, code, noun string, key, value setting.Value) bool {
	before := r.Count()

	if !key.Invalid() && len(content.IsLabelKey(key.Text())) > 0 {
		r.Errorf(code, key.Path, "%s is not a valid %s key", report.Quote(key.Text()), noun).Hint = keyForm
	}

	if len(content.IsLabelValue(value.Text())) > 0 {
		r.Errorf(code, value.Path, "%s is not a valid %s value", report.Quote(value.Text()), noun).Hint = valueForm
	}

	return r.Count() == before
}

func checkLabelsFlag(c checker) {
	for key, v := range c.Flag("node-labels").Entries() {
		if CheckLabel(c.Report, v.Path, key, v.Text()) && RestrictedLabel(key) {
			c.fail(report.RestrictedLabel, v, "a node may not give itself the label %q", key).
				Hintf("an administrator can set it: kubectl label node NODE %s=%s", key, v.Text())
		}
	}
}

func checkTaints(c checker) {
	seen := map[[2]string]bool{}

	for _, taint := range c.Get("registerWithTaints").Items() {
		CheckTaint(c.Report, taint)

		identity := [2]string{taint.Key("key").Text(), taint.Key("effect").Text()}
		if seen[identity] {
			c.fail(report.BadTaint, taint, "there is another taint with the key %s and this effect", report.Quote(identity[0]))
		}

		seen[identity] = true
	}
}

func checkNodeName(c checker) {
	// An empty name is an error too: the kubelet would use the kernel's hostname, and the agent would not know the
	// node's name.
	v := c.Flag("hostname-override")
	if !v.Set() || !fromUser(v) {
		return
	}

	// The kubelet normalizes the name like this. The API server rejects a name that is still invalid.
	if name := strings.ToLower(strings.TrimSpace(v.Text())); len(content.IsDNS1123Subdomain(name)) > 0 {
		c.fail(report.BadValue, v, "%s is not a valid node name", report.Quote(v.Text())).Hintf("use letters, digits, - and .")
	}
}
