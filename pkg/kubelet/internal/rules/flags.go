package rules

import (
	"reflect"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func checkFlags(c checker) {
	for name, flag := range c.Flags {
		switch c.Release.Find(release.Flag, name).Presence {
		case release.Absent:
			reportAbsentFlag(c, name, flag.Path)

			continue
		case release.Unknown:
			warnUnverified(c, flag.Path, "may not have this flag")
		case release.Present:
		}

		if _, err := c.Parse(name); err != nil {
			c.Errorf(report.WrongType, flag.Path, "%s", err)
		}
	}
}

func reportAbsentFlag(c checker, name string, path []string) {
	if finding := reportOtherRelease(c, release.Flag, name, "this flag", path); finding != nil {
		if finding.Code == report.Removed {
			finding.Hint = c.Release.Advice(name)
		}

		return
	}

	finding := c.Errorf(report.UnknownKey, path, "the kubelet has no such flag").Suggest(name, c.Release.Names(release.Flag))

	if field := setting.FieldNamedLike(name); field != "" && setting.FlagOf(field) == "" {
		finding.Hintf("it is only a config field: set %s in machine.kubelet.extraConfig", field)
	}
}

// reportOtherRelease reports a name that only other releases have. It returns nil if no release has it.
func reportOtherRelease(c checker, kind release.Kind, name, noun string, path []string) *report.Finding {
	switch first, last, known := release.Lifetime(kind, name); {
	case !known:
		return nil
	case first.Minor > c.Release.Minor:
		return c.Errorf(report.TooNew, path, "kubelet %s does not have %s yet", c.Release, noun).
			Hintf("remove it, or use kubelet %s or later", first)
	default:
		return c.Errorf(report.Removed, path, "kubelet %s no longer has %s: it was removed in 1.%d", c.Release, noun, last.Minor+1).Hintf("remove it")
	}
}

func warnUnverified(c checker, path []string, doubt string) {
	c.Warnf(report.Unverified, path, "kubelet %s %s", c.Release, doubt).Hint = hintValidateWithBinary
}

const hintValidateWithBinary = "Keelson has no data for this release, so check with `keelson validate --kubelet BINARY`"

func checkNewFields(c checker) {
	for field := range release.AllNames(release.Field) {
		if v := c.Written(field); v.Set() && !c.Release.HasField(field) {
			first, _, _ := release.Lifetime(release.Field, field)
			c.Warnf(report.TooNew, v.Path, "kubelet %s does not have this field yet, and ignores it", c.Release).
				Hintf("remove it, or use kubelet %s or later", first)
		}
	}
}

func checkShadowedFields(c checker) {
	for name := range c.Flags {
		if field := setting.FieldOf(name); field != "" && field != "featureGates" {
			checkShadowed(c, c.Flag(name), c.InFile(field))
		}
	}

	for gate, v := range c.Flag("feature-gates").Entries() {
		checkShadowed(c, v, c.InFile("featureGates").Key(gate))
	}
}

func checkShadowed(c checker, flag, field setting.Value) {
	if !flag.Set() || !field.Set() || !fromUser(flag) || !fromUser(field) || reflect.DeepEqual(flag.Raw, field.Raw) {
		return
	}

	if flag.Duration() != 0 && flag.Duration() == field.Duration() {
		return
	}

	c.Warnf(report.Shadowed, flag.Path, "overrides the different value of %s in extraConfig", report.Quote(field.Name)).
		Hintf("set it in one place, preferably extraConfig")
}
