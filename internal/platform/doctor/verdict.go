package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/resources/host"
)

// finding is one thing that a check has to say. Its words hold no number that drifts: each new
// message is a new version of a resource, and a new line in the log.
type finding struct {
	host.HostCheckSpec

	// path marks an obstacle, and is the key in the machine config that runs into it.
	path []string
}

// verdict is all that a check has to say. Verdicts add up by appending.
type verdict []finding

func say(result host.CheckResult, format string, args ...any) verdict {
	return verdict{{HostCheckSpec: host.HostCheckSpec{Result: result, Message: fmt.Sprintf(format, args...)}}}
}

func ok(format string, args ...any) verdict      { return say(host.CheckOK, format, args...) }
func skipped(format string, args ...any) verdict { return say(host.CheckSkipped, format, args...) }
func warning(format string, args ...any) verdict { return say(host.CheckWarning, format, args...) }
func failed(format string, args ...any) verdict  { return say(host.CheckFailed, format, args...) }

// obstacle is a failure that is certain to stop the kubelet or break its pods.
func obstacle(path []string, format string, args ...any) verdict {
	v := failed(format, args...)
	v[0].path = path

	return v
}

const asRoot = "run this as root"

// unknown is for a fact that could not be read.
func unknown(err error) verdict {
	if errors.Is(err, fs.ErrPermission) {
		return skipped("%v", err).fix(asRoot)
	}

	return skipped("%v", err)
}

// fix gives the last finding its remedy.
func (v verdict) fix(format string, args ...any) verdict {
	v[len(v)-1].Fix = fmt.Sprintf(format, args...)

	return v
}

// orOK speaks for a check that has found nothing.
func (v verdict) orOK(format string, args ...any) verdict {
	if len(v) == 0 {
		return ok(format, args...)
	}

	return v
}

// summary has the worst result, and the words of all findings, the worst first.
func (v verdict) summary() host.HostCheckSpec {
	var (
		spec            host.HostCheckSpec
		messages, fixes []string
	)

	for _, result := range []host.CheckResult{host.CheckFailed, host.CheckWarning, host.CheckSkipped, host.CheckOK} {
		for _, f := range v {
			if f.Result != result {
				continue
			}

			if messages = append(messages, f.Message); spec.Result == "" {
				spec.Result = result
			}

			if f.Fix != "" && !slices.Contains(fixes, f.Fix) {
				fixes = append(fixes, f.Fix)
			}
		}
	}

	spec.Message, spec.Fix = strings.Join(messages, "; "), strings.Join(fixes, "; ")

	return spec
}
