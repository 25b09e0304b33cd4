package rules

import (
	"strconv"
	"strings"
	"time"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func (c checker) eviction() {
	grace := c.Get("evictionSoftGracePeriod")

	c.eachSignal("evictionHard", func(_ string, v setting.Value) { c.threshold(v) })

	c.eachSignal("evictionSoft", func(signal string, v setting.Value) {
		if c.threshold(v); !switchedOff(v) && grace.Key(signal).Raw == nil && !grace.Invalid() {
			c.fail(report.MissingSetting, v, "the soft threshold for %s needs a grace period", signal).
				Hintf("add the signal to evictionSoftGracePeriod")
		}
	})

	c.eachSignal("evictionSoftGracePeriod", func(_ string, v setting.Value) {
		if period, err := time.ParseDuration(v.Text()); err != nil || period < 0 {
			c.fail(report.BadValue, v, `%s is not a duration such as "1m30s"`, report.Quote(v.Text()))
		}
	})

	c.eachSignal("evictionMinimumReclaim", func(_ string, v setting.Value) { c.reclaim(v) })
	c.partialEviction()
}

func (c checker) eachSignal(field string, check func(signal string, v setting.Value)) {
	for signal, v := range c.Get(field).Entries() {
		if v.Path == nil || !c.oneOf(v, signal, c.Release.Choices("evictionHard")) {
			continue
		}

		if check(signal, v); strings.HasPrefix(signal, "containerfs.") {
			c.ignored(v, "the kubelet derives %s from nodefs or imagefs, and ignores this", signal)
		}
	}
}

func switchedOff(threshold setting.Value) bool {
	return threshold.Text() == "0%" || threshold.Text() == "100%"
}

// percentage reads a value that ends in %. A malformed one comes out negative.
func percentage(v setting.Value) (percent float64, isPercentage bool) {
	percent, err := strconv.ParseFloat(strings.TrimRight(v.Text(), "%"), 32)
	if err != nil {
		percent = -1
	}

	return percent, strings.HasSuffix(v.Text(), "%")
}

func (c checker) threshold(v setting.Value) {
	if percent, ok := percentage(v); ok {
		if percent < 0 || percent > 100 {
			c.fail(report.OutOfRange, v, "%s is not from 0%% to 100%%", report.Quote(v.Text()))
		}
	} else if sign, ok := c.quantity(v); ok && sign <= 0 {
		c.fail(report.OutOfRange, v, "a threshold must be more than 0").Hintf(`to switch the signal off, write "0%%"`)
	}
}

func (c checker) reclaim(v setting.Value) {
	if percent, ok := percentage(v); ok {
		if percent <= 0 {
			c.fail(report.OutOfRange, v, "%s is not more than 0%%", report.Quote(v.Text())).Hintf("to reclaim nothing extra, write 0")
		}
	} else {
		c.amount(v)
	}
}

func (c checker) partialEviction() {
	var off []string

	for signal := range (setting.Value{Raw: c.Release.Default("evictionHard")}).Entries() {
		if c.HardThreshold(signal).Raw == nil {
			off = append(off, signal)
		}
	}

	hard := c.Get("evictionHard")
	if len(off) == 0 || !hard.Set() {
		return
	}

	finding := c.Warnf(report.PartialEviction, hard.Path, "replaces the kubelet's defaults, which switches off %s", strings.Join(off, ", "))
	if finding.Hintf(`list these too, with "0%%" for any that should be off`); !c.Flag("eviction-hard").Set() {
		finding.Hint += ", or set mergeDefaultEvictionSettings to true"
	}
}
