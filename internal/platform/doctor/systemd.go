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
)

// systemdDirs is in the order in which a file hides others of its name.
func systemdDirs() []string {
	return []string{"/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd", "/lib/systemd"}
}

// systemdFiles returns the files in force that match a pattern, in the order of their names.
func (m machine) systemdFiles(pattern string) []string {
	byName := map[string]string{}

	for _, dir := range systemdDirs() {
		for _, name := range m.glob(dir + "/" + pattern) {
			byName[path.Base(name)] = cmp.Or(byName[path.Base(name)], name)
		}
	}

	return slices.SortedFunc(maps.Values(byName), func(a, b string) int { return cmp.Compare(path.Base(a), path.Base(b)) })
}

// hasUnit is false for a masked one too, which is empty or a link to /dev/null.
func (m machine) hasUnit(name string) bool {
	return slices.ContainsFunc(m.systemdFiles("system/"+name), func(unit string) bool {
		text, err := m.read(unit)

		return text != "" || err != nil && !absent(err)
	})
}

func (e *exam) kubeletUnit() verdict {
	links := slices.Concat(e.systemdFiles("system/*.wants/kubelet.service"), e.systemdFiles("system/*.requires/kubelet.service"))

	return judgeKubeletUnit(e.hasUnit("kubelet.service"), links)
}

func judgeKubeletUnit(installed bool, links []string) verdict {
	if !installed || len(links) == 0 {
		return ok("no kubelet.service is enabled")
	}

	verb := "mask" // disable leaves a package's own links alone
	if strings.HasPrefix(links[0], "/etc/") {
		verb = "disable"
	}

	return failed("kubelet.service is enabled by %s, so a second kubelet starts at boot", links[0]).fix("take a kubeadm worker over with `keelson adopt`; otherwise run `systemctl %s --now kubelet`", verb)
}

type configFile struct{ name, text string }

func (e *exam) shutdownDelay() verdict {
	var files []configFile

	for _, name := range slices.Concat(e.systemdFiles("logind.conf"), e.systemdFiles("logind.conf.d/*.conf")) {
		text, err := e.read(name)
		if err != nil && !absent(err) {
			return unknown(err)
		}

		files = append(files, configFile{name, text})
	}

	// The kubelet raises the delay among the first things that it does.
	hadTime := e.Service.PID != 0 && time.Since(e.Service.Started) > time.Minute

	return judgeShutdown(e.subject, e.hasSystemd() && e.hasUnit("systemd-logind.service"), files, hadTime)
}

func (s *subject) shutdownPeriod() time.Duration {
	if on, set := s.settings.FeatureGates["GracefulNodeShutdown"]; set && !on {
		return 0
	}

	var byPriority time.Duration
	for _, step := range s.settings.ShutdownGracePeriodByPodPriority {
		byPriority += time.Duration(step.ShutdownGracePeriodSeconds) * time.Second
	}

	return cmp.Or(byPriority, s.settings.ShutdownGracePeriod.Duration)
}

func judgeShutdown(s *subject, hasLogind bool, files []configFile, hadTime bool) verdict {
	const kubeletsFile = "99-kubelet.conf"

	period := s.shutdownPeriod()
	delay, source := inhibitDelay(files)
	fix := "put InhibitDelayMaxSec=%.0f under [Login] in /etc/systemd/logind.conf.d/%s, and restart systemd-logind and the kubelet"

	switch {
	case period == 0:
		return ok("graceful shutdown is off")
	case !hasLogind:
		return warning("there is no systemd-logind, so pods get no grace period at shutdown").
			fix("drain the node before a shutdown, or set shutdownGracePeriod to 0s")
	case delay >= period:
		return ok("%s allows the %s that pods get at shutdown", source, period)
	case strings.HasSuffix(path.Dir(source), ".d") && path.Base(source) > kubeletsFile:
		// A file of the same name in /etc takes its place.
		return warning("%s limits the shutdown delay to %s, below the pods' %s, and wins over the kubelet's %s", source, delay, period, kubeletsFile).
			fix(fix, period.Seconds(), path.Base(source))
	case hadTime:
		return warning("%s limits the shutdown delay to %s, and the kubelet has not raised that to the pods' %s", source, delay, period).
			fix(fix, period.Seconds(), kubeletsFile)
	default:
		return ok("%s limits the shutdown delay to %s, which the kubelet raises to %s when it starts", source, delay, period)
	}
}

// inhibitDelay returns the InhibitDelayMaxSec that is set last, and where.
func inhibitDelay(files []configFile) (delay time.Duration, source string) {
	delay, source = 5*time.Second, "logind's default"

	for _, f := range files {
		section := ""

		for line := range strings.Lines(f.text) {
			key, value, _ := strings.Cut(line, "=")

			if key = strings.TrimSpace(key); strings.HasPrefix(key, "[") {
				section = key
			} else if section == "[Login]" && key == "InhibitDelayMaxSec" {
				if span, valid := timespan(strings.TrimSpace(value)); valid {
					delay, source = span, f.name
				}
			}
		}
	}

	return delay, source
}

// timespan reads systemd's "90", "1min 30s" or "infinity".
func timespan(text string) (time.Duration, bool) {
	if text == "infinity" {
		return math.MaxInt64, true
	}

	units := map[string]float64{"": 1}

	for names, seconds := range map[string]float64{
		"us usec": 1e-6, "ms msec": 1e-3, "s sec second seconds": 1, "m min minute minutes": 60,
		"h hr hour hours": 3600, "d day days": 86400, "w week weeks": 7 * 86400,
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = seconds
		}
	}

	var (
		seconds float64
		matched int
	)

	for _, term := range regexp.MustCompile(`(\d*\.?\d+)\s*([a-z]*)\s*`).FindAllStringSubmatch(text, -1) {
		if count, _ := strconv.ParseFloat(term[1], 64); units[term[2]] > 0 {
			seconds += count * units[term[2]]
			matched += len(term[0])
		}
	}

	const forEver = 1e9 // seconds, and short of overflowing

	return time.Duration(min(seconds, forEver) * float64(time.Second)), text != "" && matched == len(text)
}
