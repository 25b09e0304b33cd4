package rules

import (
	"reflect"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/release"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func (c checker) flags() {
	for name, flag := range c.Flags {
		switch c.Release.Find(release.Flag, name).Presence {
		case release.Absent:
			c.absentFlag(name, flag.Path)

			continue
		case release.Doubtful:
			c.unverified(flag.Path, "may not have this flag")
		case release.Present:
		}

		if _, err := c.Parse(name); err != nil {
			c.Errorf(report.WrongType, flag.Path, "%s", err)
		}
	}
}

func (c checker) absentFlag(name string, path []string) {
	if finding := c.outOfTime(release.Flag, name, "this flag", path); finding != nil {
		if finding.Code == report.Removed {
			finding.Hint = c.Release.Advice(name)
		}

		return
	}

	finding := c.Errorf(report.UnknownKey, path, "the kubelet has no such flag").Suggest(name, c.Release.Names(release.Flag))

	for field := range shape.Config().Fields {
		if strings.EqualFold(field, strings.ReplaceAll(name, "-", "")) && setting.FlagOf(field) == "" {
			finding.Hintf("it is only a config field: set %s in machine.kubelet.extraConfig", field)
		}
	}
}

// outOfTime reports a name that only other releases have. It returns nil if none has it.
func (c checker) outOfTime(kind release.Kind, name, noun string, path []string) *report.Finding {
	switch first, last, known := release.Lifetime(kind, name); {
	case !known:
		return nil
	case first.Minor > c.Release.Minor:
		return c.Errorf(report.TooNew, path, "kubelet %s does not have %s yet", c.Release, noun).
			Hintf("remove it, or use kubelet %s or later", first)
	default:
		return c.Errorf(report.Removed, path, "kubelet %s no longer has %s: it is gone from 1.%d on", c.Release, noun, last.Minor+1).Hintf("remove it")
	}
}

func (c checker) unverified(path []string, doubt string) {
	c.Warnf(report.Unverified, path, "kubelet %s %s", c.Release, doubt).Hint = askTheBinary
}

const askTheBinary = "Keelson's tables cannot tell; `keelson validate --kubelet BINARY` can"

func (c checker) newFields() {
	for _, field := range c.Release.MissingFields() {
		if v := c.Written(field); v.Set() {
			first, _, _ := release.Lifetime(release.Field, field)
			c.Warnf(report.TooNew, v.Path, "kubelet %s does not have this field yet, and ignores it", c.Release).
				Hintf("remove it, or use kubelet %s or later", first)
		}
	}
}

func (c checker) shadowedFields() {
	for name := range c.Flags {
		field := setting.FieldOf(name)
		if field == "" {
			continue
		}

		flag, inFile := c.Flag(name), c.InFile(field)
		if name != "feature-gates" {
			c.shadowed(flag, inFile)

			continue
		}

		for gate, v := range flag.Entries() {
			c.shadowed(v, inFile.Key(gate))
		}
	}
}

func (c checker) shadowed(flag, field setting.Value) {
	if !flag.Set() || !field.Set() || !fromUser(flag) || !fromUser(field) || reflect.DeepEqual(flag.Raw, field.Raw) {
		return
	}

	if flag.Duration() != 0 && flag.Duration() == field.Duration() {
		return
	}

	c.Warnf(report.Shadowed, flag.Path, "overrides the other value of %s in extraConfig", report.Quote(field.Name)).
		Hintf("set it in one place, preferably extraConfig")
}
