package doctor

import (
	"cmp"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/kubelet/config/v1beta1"
)

// systemdFiles returns the files that match a pattern in systemd's directories, sorted by name.
// A file hides those of the same name in later directories.
func systemdFiles(h hostFS, pattern string) []string {
	byName := map[string]string{}

	for _, dir := range []string{"/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd", "/lib/systemd"} {
		for _, name := range h.glob(dir + "/" + pattern) {
			byName[path.Base(name)] = cmp.Or(byName[path.Base(name)], name)
		}
	}

	return slices.SortedFunc(maps.Values(byName), func(a, b string) int { return cmp.Compare(path.Base(a), path.Base(b)) })
}

// hasUnit reports whether a unit is installed and not masked. A masked unit is empty or a link to /dev/null.
func hasUnit(h hostFS, name string) bool {
	return slices.ContainsFunc(systemdFiles(h, "system/"+name), func(unit string) bool {
		text, err := h.read(unit)

		return text != "" || err != nil && !isNotExist(err)
	})
}

func checkKubeletService(c *checker) findings {
	links := slices.Concat(systemdFiles(c.host, "system/*.wants/kubelet.service"), systemdFiles(c.host, "system/*.requires/kubelet.service"))
	if len(links) == 0 || !hasUnit(c.host, "kubelet.service") {
		return ok("no kubelet.service is enabled")
	}

	verb := "mask" // disable does not remove links that a package installed
	if strings.HasPrefix(links[0], "/etc/") {
		verb = "disable"
	}

	return failed("kubelet.service is enabled by %s, so a second kubelet starts at boot", links[0]).
		fix("on a kubeadm node, run `keelson adopt`; otherwise run `systemctl %s --now kubelet`", verb)
}

func checkShutdownDelay(c *checker) findings {
	const (
		kubeletDropIn = "99-kubelet.conf"
		fix           = "set InhibitDelayMaxSec=%.0f under [Login] in /etc/systemd/logind.conf.d/%s, and restart systemd-logind and the kubelet"
	)

	period := shutdownGracePeriod(c.Settings)
	delay, source, err := readInhibitDelay(c.host)

	switch {
	case period == 0:
		return ok("graceful shutdown is off")
	case !c.host.hasSystemd() || !hasUnit(c.host, "systemd-logind.service"):
		return warning("systemd-logind is not available, so pods get no grace period at shutdown").
			fix("drain the node before a shutdown, or set shutdownGracePeriod to 0s")
	case err != nil:
		return skippedBy(err)
	case delay >= period:
		return ok("%s allows the shutdown grace period of %s", source, period)
	case strings.HasSuffix(path.Dir(source), ".d") && path.Base(source) > kubeletDropIn:
		// The fix works because a file of the same name in /etc takes precedence.
		return warning("%s limits the shutdown delay to %s, below the grace period of %s, and overrides the kubelet's %s", source, delay, period, kubeletDropIn).
			fix(fix, period.Seconds(), path.Base(source))
	case c.service.PID != 0 && time.Since(c.service.Started) > time.Minute: // the kubelet raises the delay early in its startup
		return warning("%s limits the shutdown delay to %s, and the kubelet has not raised it to the grace period of %s", source, delay, period).
			fix(fix, period.Seconds(), kubeletDropIn)
	default:
		return ok("%s limits the shutdown delay to %s, which the kubelet raises to %s when it starts", source, delay, period)
	}
}

func shutdownGracePeriod(settings *v1beta1.KubeletConfiguration) time.Duration {
	if on, set := settings.FeatureGates["GracefulNodeShutdown"]; set && !on {
		return 0
	}

	var byPriority time.Duration
	for _, step := range settings.ShutdownGracePeriodByPodPriority {
		byPriority += time.Duration(step.ShutdownGracePeriodSeconds) * time.Second
	}

	return cmp.Or(byPriority, settings.ShutdownGracePeriod.Duration)
}

// readInhibitDelay returns logind's effective InhibitDelayMaxSec, and the file that sets it.
func readInhibitDelay(h hostFS) (delay time.Duration, source string, err error) {
	delay, source = 5*time.Second, "logind's default"

	for _, name := range slices.Concat(systemdFiles(h, "logind.conf"), systemdFiles(h, "logind.conf.d/*.conf")) {
		text, err := h.read(name)
		if err != nil && !isNotExist(err) {
			return 0, "", err
		}

		section := ""

		for line := range strings.Lines(text) {
			key, value, _ := strings.Cut(line, "=")

			if key = strings.TrimSpace(key); strings.HasPrefix(key, "[") {
				section = key
			} else if section == "[Login]" && key == "InhibitDelayMaxSec" {
				if span, valid := parseTimespan(strings.TrimSpace(value)); valid {
					delay, source = span, name
				}
			}
		}
	}

	return delay, source, nil
}

// parseTimespan parses a systemd time span, such as "90", "1min 30s" or "infinity".
func parseTimespan(text string) (time.Duration, bool) {
	if text == "infinity" {
		return math.MaxInt64, true
	}

	const minute, hour, day, week, maxSeconds = 60, 3600, 86400, 7 * 86400, 1e9 // the maximum avoids an overflow

	units := map[string]float64{
		"us": 1e-6, "usec": 1e-6, "ms": 1e-3, "msec": 1e-3, "": 1, "s": 1, "sec": 1, "second": 1, "seconds": 1,
		"m": minute, "min": minute, "minute": minute, "minutes": minute, "h": hour, "hr": hour, "hour": hour, "hours": hour,
		"d": day, "day": day, "days": day, "w": week, "week": week, "weeks": week,
	}
	seconds, matched := 0.0, 0

	for _, term := range regexp.MustCompile(`(\d*\.?\d+)\s*([a-z]*)\s*`).FindAllStringSubmatch(text, -1) {
		if count, _ := strconv.ParseFloat(term[1], 64); units[term[2]] > 0 {
			seconds += count * units[term[2]]
			matched += len(term[0])
		}
	}

	return time.Duration(min(seconds, maxSeconds) * float64(time.Second)), text != "" && matched == len(text)
}
