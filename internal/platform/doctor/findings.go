package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/keelson-project/keelson/internal/base/reason"
	"github.com/keelson-project/keelson/resources/host"
)

// finding is one observation of a check. Its message must not contain a number that keeps changing:
// each new message is a new resource version and a new log line.
type finding struct {
	host.HostCheckSpec

	// key is set for a blocking finding. It is the path of the machine config setting at fault.
	key []string
	// reason tells a check's kinds of failure apart, for `keelson status`.
	reason reason.Code
}

// findings is what a check returns. Combine them with append.
type findings []finding

func newFinding(result host.CheckResult, key []string, format string, args ...any) findings {
	return findings{{HostCheckSpec: host.HostCheckSpec{Result: result, Message: fmt.Sprintf(format, args...)}, key: key}}
}

func ok(format string, args ...any) findings { return newFinding(host.CheckOK, nil, format, args...) }

func skipped(format string, args ...any) findings {
	return newFinding(host.CheckSkipped, nil, format, args...)
}

func warning(format string, args ...any) findings {
	return newFinding(host.CheckWarning, nil, format, args...)
}

// timedOut says nothing about the host, so it is never the cause of another problem.
func timedOut(format string, args ...any) findings {
	return newFinding(host.CheckUnknown, nil, format, args...)
}

// failed is a failure that does not refuse a change.
func failed(format string, args ...any) findings {
	return newFinding(host.CheckFailed, nil, format, args...)
}

// blocking is a failure that is certain to stop the kubelet or break its pods. Preflight refuses a change for it,
// and reports it at key, the path of the responsible setting in the machine config. key must not be nil.
func blocking(key []string, format string, args ...any) findings {
	return newFinding(host.CheckFailed, key, format, args...)
}

const runAsRoot = "run this as root"

// skippedBy skips a check whose input could not be read. If the input could be a reason to refuse a change, use unreadable.
func skippedBy(err error) findings {
	if errors.Is(err, fs.ErrPermission) {
		return skipped("%v", err).fix(runAsRoot)
	}

	return skipped("%v", err)
}

// unreadable refuses a change whose file or directory could not be read. A lack of permission says nothing about
// the host, so `keelson doctor` shows the check as skipped.
func unreadable(key []string, err error, fix string) findings {
	if errors.Is(err, fs.ErrPermission) {
		return newFinding(host.CheckSkipped, key, "%v", err).fix("%s, or %s", runAsRoot, fix)
	}

	return blocking(key, "%v", err).fix("%s", fix)
}

// unreadableHost is unreadable for a fact about the host that no one setting depends on.
func unreadableHost(err error) findings {
	return unreadable([]string{"machine", "kubelet"}, err, "make that readable, so that the settings can be checked against the host")
}

// fix sets the remedy of the last finding.
func (found findings) fix(format string, args ...any) findings {
	found[len(found)-1].Fix = fmt.Sprintf(format, args...)

	return found
}

// because sets the reason code of the last finding.
func (found findings) because(code reason.Code) findings {
	found[len(found)-1].reason = code

	return found
}

// reason returns the first code of a failure, or "".
func (found findings) reason() reason.Code {
	for _, f := range found {
		if f.Result == host.CheckFailed && f.reason != "" {
			return f.reason
		}
	}

	return ""
}

// orOK returns an ok finding if there is no other.
func (found findings) orOK(format string, args ...any) findings {
	if len(found) == 0 {
		return ok(format, args...)
	}

	return found
}

// summary returns the worst result, with the messages and fixes of all findings, worst first.
func (found findings) summary() host.HostCheckSpec {
	order := []host.CheckResult{host.CheckFailed, host.CheckUnknown, host.CheckWarning, host.CheckSkipped, host.CheckOK}
	worstFirst := func(a, b finding) int { return slices.Index(order, a.Result) - slices.Index(order, b.Result) }

	var (
		worst           host.CheckResult
		messages, fixes []string
	)

	for _, f := range slices.SortedStableFunc(slices.Values(found), worstFirst) {
		worst, messages = cmp.Or(worst, f.Result), append(messages, f.Message)

		if f.Fix != "" && !slices.Contains(fixes, f.Fix) {
			fixes = append(fixes, f.Fix)
		}
	}

	return host.HostCheckSpec{Result: worst, Message: strings.Join(messages, "; "), Fix: strings.Join(fixes, "; "), Reason: string(found.reason())}
}
