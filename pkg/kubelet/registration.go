package kubelet

import (
	"maps"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/rules"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

// addLabels merges machine.nodeLabels into the user's --node-labels, except for restricted labels.
func addLabels(b *builder) {
	flag, labels := b.Flag("node-labels"), allowedLabels(b)
	if len(labels) == 0 || flag.Invalid() {
		return
	}

	path := []string{"machine", "nodeLabels"}
	b.candidates = append(b.candidates, candidate{"--node-labels", maps.Clone(labels), path, "nodeLabels"})

	for key, v := range flag.Entries() {
		if own, set := labels[key]; set && own != v.Text() {
			b.report.Warnf(report.Shadowed, report.Join(path, key), "the flag node-labels overrides this with %s", report.Quote(v.Text())).
				Hintf("set the label in one place")
		}

		labels[key] = v.Text()
	}

	b.Flags["node-labels"] = setting.Flag{Values: []string{joinLabels(labels)}, Path: setting.UserPath(flag, setting.Value{Path: path})}
}

func allowedLabels(b *builder) map[string]string {
	labels := map[string]string{}

	for key, value := range b.in.Config.NodeLabels {
		path := []string{"machine", "nodeLabels", key}

		if rules.CheckLabel(&b.report, path, key, value) && rules.RestrictedLabel(key) {
			b.report.Warnf(report.RestrictedLabel, path, "a node may not give itself this label, so it is left out").
				Hintf("an administrator can set it: kubectl label node %s %s=%s", choose(b.in.Nodename == "", "NODE", b.in.Nodename), key, value)

			continue
		}

		labels[key] = value
	}

	return labels
}

func joinLabels(labels map[string]string) string {
	pairs := slices.Sorted(maps.Keys(labels))
	for i, key := range pairs {
		pairs[i] += "=" + labels[key]
	}

	return strings.Join(pairs, ",")
}

// addTaints adds machine.nodeTaints to the user's own taints. The flag replaces the whole field, so they are added to
// the flag if it is set.
func addTaints(b *builder) {
	const field, flagName = "registerWithTaints", "register-with-taints"

	own := b.Get(field)
	taints := own.Items()

	var (
		added []any
		texts []string
	)

	for _, t := range b.in.Config.NodeTaints {
		path := []string{"machine", "nodeTaints", t.Key}
		taint := setting.Taint(t.Key, t.Value, t.Effect)
		rules.CheckTaint(&b.report, setting.Value{Raw: taint, Path: path})

		if i := slices.IndexFunc(taints, func(v setting.Value) bool { return v.Key("key").Text() == t.Key }); i < 0 {
			added = append(added, taint)
			texts = append(texts, t.Key+choose(t.Value == "", "", "="+t.Value)+":"+t.Effect)
		} else if taints[i].Key("value").Text() != t.Value || taints[i].Key("effect").Text() != t.Effect {
			b.report.Warnf(report.Shadowed, path, "a taint with this key in %s overrides this one", field).Hintf("set the taint in one place")
		}
	}

	if len(added) == 0 || own.Invalid() {
		return
	}

	b.candidates = append(b.candidates, candidate{field, added, []string{"machine", "nodeTaints"}, "nodeTaints"})

	if flag, given := b.Flags[flagName]; given {
		all := strings.TrimPrefix(flag.Values[len(flag.Values)-1]+","+strings.Join(texts, ","), ",")
		b.Flags[flagName] = setting.Flag{Values: []string{all}, Path: flag.Path}

		return
	}

	list, _ := own.Raw.([]any)
	b.config[field] = append(list, added...)
}
