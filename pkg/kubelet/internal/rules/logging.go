package rules

import (
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func checkLogging(c checker) {
	format, vmodule := c.Get("logging.format"), c.Get("logging.vmodule")

	if format.Text() == "json" {
		c.needsGate(format, "LoggingBetaOptions")

		if v := c.TextLogSetting(); v.Set() {
			c.conflict(v, format, "works only while logging.format is text")
		}
	}

	for _, item := range vmodule.Items() {
		if pattern := item.Key("filePattern"); pattern.Empty() || strings.ContainsAny(pattern.Text(), "=,") {
			c.fail(report.BadValue, pattern, "needs a filePattern, without = or a comma")
		}

		checkInt(c, item.Key("verbosity"), 0, math.MaxInt32)
	}

	if query, handler := c.Get("enableSystemLogQuery"), c.Get("enableSystemLogHandler"); query.Bool() && handler.Raw == false {
		c.conflict(query, handler, "needs enableSystemLogHandler to be true")
	}

	previous := "1." + strconv.Itoa(c.Release.Minor-1)
	if v := c.Get("showHiddenMetricsForVersion"); used(v) && v.Text() != previous {
		c.fail(report.BadValue, v, "must be the release before the kubelet's own, %q", previous)
	}
}

func checkLogOptions(c checker) {
	checkPositive(c, c.Get("logging.flushFrequency"))

	flush := c.Written("logging.flushFrequency")
	if _, isText := flush.Raw.(string); isText && !c.since(28) {
		c.fail(report.WrongType, flush, "must be a number of nanoseconds for kubelet %s", c.Release).Hintf("write %d", flush.Duration().Nanoseconds())
	}

	for _, options := range []string{"logging.options.json", "logging.options.text"} {
		// The kubelet resets this field when it parses its flags a second time, after reading the file.
		flag := setting.FlagOf(options + ".splitStream")
		if v := c.Flag(flag); v.Bool() {
			c.needsGate(v, "LoggingAlphaOptions")
		} else if field := c.InFile(options + ".splitStream"); field.Bool() && !v.Set() {
			c.ignored(field, "the kubelet reads this setting only from a flag").Hintf("set %s in machine.kubelet.extraArgs", flag)
		}

		v := c.Get(options + ".infoBufferSize")
		if size, ok := shape.ParseQuantity(v.Text()); ok && !size.IsZero() {
			c.needsGate(v, "LoggingAlphaOptions")
		}
	}
}

func checkTracing(c checker) {
	v := c.Get("tracing.endpoint")

	endpoint := v.Text()
	if !strings.Contains(endpoint, "//") {
		endpoint = "dns://" + endpoint
	}

	if parsed, err := url.Parse(endpoint); err != nil || !slices.Contains([]string{"dns", "unix", "unix-abstract"}, parsed.Scheme) {
		c.fail(report.BadValue, v, "must be host:port, or a URL with the scheme dns, unix or unix-abstract")
	}
}
