package rules

import (
	"math"
	"path"
	"strings"
	"time"
	"unicode"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/internal/shape"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

const unbounded = math.MaxInt64

func (c checker) bounds() {
	for _, field := range []string{
		"eventBurst", "eventRecordQPS", "kubeAPIBurst", "kubeAPIQPS", "maxOpenFiles", "maxPods", "podsPerCore",
		"registryBurst", "registryPullQPS",
	} {
		c.between(c.Get(field), 0, unbounded)
	}

	for field, limits := range map[string][2]int64{
		"containerLogMaxFiles":           {2, unbounded},
		"containerLogMaxWorkers":         {1, unbounded},
		"healthzPort":                    {0, math.MaxUint16},
		"imageGCHighThresholdPercent":    {0, 100},
		"imageGCLowThresholdPercent":     {0, 100},
		"iptablesDropBit":                {0, 31},
		"iptablesMasqueradeBit":          {0, 31},
		"logging.verbosity":              {0, math.MaxInt32},
		"maxParallelImagePulls":          {1, unbounded},
		"nodeLeaseDurationSeconds":       {1, unbounded},
		"nodeStatusMaxImages":            {-1, unbounded},
		"oomScoreAdj":                    {-1000, 1000},
		"readOnlyPort":                   {0, math.MaxUint16},
		"tracing.samplingRatePerMillion": {0, 1_000_000},
	} {
		c.between(c.Get(field), limits[0], limits[1])
	}

	shortestQuota := time.Millisecond
	if !c.since(26) {
		shortestQuota = time.Microsecond
	}

	c.lasts(c.Get("cpuCFSQuotaPeriod"), shortestQuota, time.Second)
	c.lasts(c.Get("containerLogMonitorInterval"), 3*time.Second, unbounded)
	c.lasts(c.Get("crashLoopBackOff.maxContainerRestartPeriod"), time.Second, 5*time.Minute)
	c.positive(c.Get("syncFrequency"))
}

func (c checker) between(v setting.Value, low, high int64) {
	switch {
	case !v.Set() || low <= v.Int() && v.Int() <= high:
	case high == unbounded:
		c.fail(report.OutOfRange, v, "must be %d or more, not %d", low, v.Int())
	default:
		c.fail(report.OutOfRange, v, "must be from %d to %d, not %d", low, high, v.Int())
	}
}

func (c checker) lasts(v setting.Value, shortest, longest time.Duration) {
	switch {
	case !v.Set() || shortest <= v.Duration() && v.Duration() <= longest:
	case longest == unbounded:
		c.fail(report.OutOfRange, v, "must be %s or more, not %s", shortest, v.Duration())
	default:
		c.fail(report.OutOfRange, v, "must be from %s to %s, not %s", shortest, longest, v.Duration())
	}
}

func (c checker) positive(v setting.Value) {
	if v.Set() && v.Duration() <= 0 {
		c.fail(report.OutOfRange, v, "must be more than zero, not %s", v.Duration())
	}
}

func (c checker) choices() {
	for _, field := range []string{
		"configMapAndSecretChangeDetectionStrategy", "cpuManagerPolicy", "hairpinMode", "logging.format",
		"memoryManagerPolicy", "memoryReservationPolicy", "topologyManagerPolicy", "topologyManagerScope",
	} {
		if v := c.Get(field); v.Set() {
			c.oneOf(v, v.Text(), c.Release.Choices(field))
		}
	}

	// These may be empty.
	for _, field := range []string{"imagePullCredentialsVerificationPolicy", "memorySwap.swapBehavior", "tlsMinVersion"} {
		if v := c.Get(field); used(v) {
			c.oneOf(v, v.Text(), c.Release.Choices(field))
		}
	}

	if v := c.Get("cgroupDriver"); v.Set() && v.Text() != "cgroupfs" && v.Text() != "systemd" {
		c.ignored(v, "the kubelet takes %s, like anything but systemd, for cgroupfs", report.Quote(v.Text())).
			Suggest(v.Text(), c.Release.Choices("cgroupDriver"))
	}
}

func (c checker) shutdown() {
	total, critical := c.Get("shutdownGracePeriod"), c.Get("shutdownGracePeriodCriticalPods")

	for _, v := range []setting.Value{total, critical} {
		if used(v) && v.Duration() < time.Second && v.Path != nil {
			c.fail(report.OutOfRange, v, "must be 0s, or 1s or more, not %s", v.Duration())
		}
	}

	if used(critical) && !total.Invalid() && critical.Duration() > total.Duration() {
		c.conflict(critical, total, "the time for critical pods (%s) is part of shutdownGracePeriod (%s), and cannot exceed it",
			shown(critical), shown(total)).Hintf("raise shutdownGracePeriod")
	}

	if byPriority := c.Get("shutdownGracePeriodByPodPriority"); used(byPriority) && (used(total) || used(critical)) {
		c.conflict(byPriority, total, "cannot be combined with shutdownGracePeriod or shutdownGracePeriodCriticalPods").
			Hintf("keep either the list or the two periods")
	}
}

// oddities holds the rules that concern one setting and have no kin.
func (c checker) oddities() {
	if v := c.Get("memoryThrottlingFactor"); v.Set() && (v.Float() <= 0 || v.Float() > 1) {
		c.fail(report.OutOfRange, v, "must be more than 0 and at most 1")
	}

	const idBlock = 1 << 16
	if v := c.Get("userNamespaces.idsPerPod"); v.Set() && (v.Int() <= 0 || v.Int()%idBlock != 0 || v.Int() > math.MaxUint32) {
		c.fail(report.OutOfRange, v, "must be a positive multiple of %d that fits 32 bits", idBlock)
	}

	if v := c.Get("runOnce"); v.Bool() {
		c.fail(report.BadValue, v, "a kubelet that runs once cannot serve a node").Hintf("remove it")
	}

	if v := c.Get("containerLogMaxSize"); v.Set() {
		c.quantity(v)
	}

	if v := c.Flag("exit-on-lock-contention"); v.Bool() && c.Flag("lock-file").Empty() {
		c.fail(report.MissingSetting, v, "needs the flag lock-file")
	}
}

func (c checker) paths() {
	logs := c.Get("podLogsDir")
	if dir := logs.Text(); path.IsAbs(dir) && path.Clean(dir) != dir || strings.ContainsFunc(dir, func(r rune) bool { return r > unicode.MaxASCII }) {
		c.fail(report.BadValue, logs, "must be a path in ASCII, with no ., .., // or final /")
	}

	for _, field := range []string{"podLogsDir", "tlsCertFile", "tlsPrivateKeyFile", "volumePluginDir"} {
		if v := c.InFile(field); used(v) && !path.IsAbs(v.Text()) {
			c.ignored(v, "is relative, so the kubelet looks for it beside its own config, in /etc/kubernetes").Hintf("give an absolute path")
		}
	}

	if v := c.Flag("root-dir"); v.Set() && v.Empty() {
		c.fail(report.BadValue, v, "must not be empty")
	}

	switch v := c.Get("systemCgroups"); {
	case v.Text() == "/":
		c.fail(report.BadValue, v, "must not be the root cgroup")
	case used(v) && c.Get("cgroupRoot").Empty():
		c.fail(report.MissingSetting, v, "needs cgroupRoot")
	}
}

// quantity returns the sign of v, or reports that it is no quantity.
func (c checker) quantity(v setting.Value) (sign int, ok bool) {
	amount, ok := shape.ParseQuantity(v.Text())
	if !ok {
		c.fail(report.BadValue, v, "%s is not %s", report.Quote(v.Text()), shape.Quantity).
			Hintf("the suffixes are m, k, M, G, T and Ki, Mi, Gi, Ti")
	}

	return amount.Sign(), ok
}
