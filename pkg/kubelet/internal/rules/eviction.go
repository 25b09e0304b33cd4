package rules

import (
	"strconv"
	"strings"
	"time"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func checkEviction(c checker) {
	grace := c.Get("evictionSoftGracePeriod")

	eachSignal(c, "evictionHard", func(_ string, v setting.Value) { checkThreshold(c, v) })

	eachSignal(c, "evictionSoft", func(signal string, v setting.Value) {
		checkThreshold(c, v)

		if !switchedOff(v) && grace.Key(signal).Raw == nil && !grace.Invalid() {
			c.fail(report.MissingSetting, v, "the soft threshold for %s needs a grace period", signal).
				Hintf("add the signal to evictionSoftGracePeriod")
		}
	})

	eachSignal(c, "evictionSoftGracePeriod", func(_ string, v setting.Value) {
		if period, err := time.ParseDuration(v.Text()); err != nil || period < 0 {
			c.fail(report.BadValue, v, `%s is not a duration such as "1m30s"`, report.Quote(v.Text()))
		}
	})

	eachSignal(c, "evictionMinimumReclaim", func(_ string, v setting.Value) { checkReclaim(c, v) })
}

func eachSignal(c checker, field string, check func(signal string, v setting.Value)) {
	for signal, v := range c.Get(field).Entries() {
		if v.Path == nil || !c.oneOf(v, signal, c.Release.Choices("evictionHard")) {
			continue
		}

		check(signal, v)

		if strings.HasPrefix(signal, "containerfs.") {
			c.ignored(v, "the kubelet derives %s from nodefs or imagefs, and ignores this", signal)
		}
	}
}

func switchedOff(threshold setting.Value) bool {
	return threshold.Text() == "0%" || threshold.Text() == "100%"
}

// percentage parses a value that ends in %. It returns -1 for a malformed number.
func percentage(v setting.Value) (percent float64, isPercentage bool) {
	percent, err := strconv.ParseFloat(strings.TrimRight(v.Text(), "%"), 32)
	if err != nil {
		percent = -1
	}

	return percent, strings.HasSuffix(v.Text(), "%")
}

func checkThreshold(c checker, v setting.Value) {
	if percent, ok := percentage(v); ok {
		if percent < 0 || percent > 100 {
			c.fail(report.OutOfRange, v, "%s is not from 0%% to 100%%", report.Quote(v.Text()))
		}
	} else if sign, ok := checkQuantity(c, v); ok && sign <= 0 {
		c.fail(report.OutOfRange, v, "a threshold must be more than 0").Hintf(`to switch the signal off, write "0%%"`)
	}
}

func checkReclaim(c checker, v setting.Value) {
	if percent, ok := percentage(v); !ok {
		checkNonNegative(c, v)
	} else if percent <= 0 {
		c.fail(report.OutOfRange, v, "%s is not more than 0%%", report.Quote(v.Text())).Hintf("to reclaim nothing extra, write 0")
	}
}

func checkPartialEviction(c checker) {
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
	finding.Hint = `list these too, with "0%" for any that should be off`

	if !c.Flag("eviction-hard").Set() {
		finding.Hint += ", or set mergeDefaultEvictionSettings to true"
	}
}
