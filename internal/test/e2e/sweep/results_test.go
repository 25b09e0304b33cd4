package sweep_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// outcome is what `keelson patch -o json` reports.
type outcome string

const (
	applied    outcome = "OUTCOME_APPLIED"
	unchanged  outcome = "OUTCOME_UNCHANGED"
	refused    outcome = "OUTCOME_REFUSED"
	rolledBack outcome = "OUTCOME_ROLLED_BACK"
)

func (o outcome) kept() bool { return o == applied || o == unchanged }

// result is one line of the results file.
type result struct {
	Number  int     `json:"number"`
	Patch   string  `json:"patch"`
	Outcome outcome `json:"outcome"`
	Message string  `json:"message,omitempty"`
	// Lost is what the change asked to switch off, and Harm is all else that the oracle found.
	Lost []finding `json:"lost,omitempty"`
	Harm []finding `json:"harm,omitempty"`
	// After is set if the change did no harm when repeated on a new host. It lists the changes that the
	// harmed host had taken before, back to the last one that it kept.
	After []int `json:"after,omitempty"`
	// PatchSeconds is the time of `keelson patch`. Seconds adds the oracle and any repeat.
	PatchSeconds float64 `json:"patchSeconds"`
	Seconds      float64 `json:"seconds"`
}

// finding is a job that the node no longer does.
type finding struct {
	Job  job    `json:"job"`
	Seen string `json:"seen"`
}

type job string

const (
	jobOutcome   job = "outcome"
	jobNewPod    job = "new pod"
	jobLogs      job = "logs"
	jobExec      job = "exec"
	jobDeletion  job = "pod deletion"
	jobOldPods   job = "old pods"
	jobFiles     job = "planted files"
	jobNode      job = "steady Node"
	jobWriteRate job = "write rate"
	jobStatus    job = "loss in status"
)

type verdict string

const (
	verdictRefused    verdict = "refused"
	verdictRolledBack verdict = "rolled back"
	verdictKept       verdict = "kept"
	verdictLoss       verdict = "kept with the loss that was asked for"
	verdictHarm       verdict = "harm"
)

func (r result) verdict() verdict {
	switch {
	case len(r.Harm) > 0:
		return verdictHarm
	case r.Outcome == refused:
		return verdictRefused
	case r.Outcome == rolledBack:
		return verdictRolledBack
	case len(r.Lost) > 0:
		return verdictLoss
	default:
		return verdictKept
	}
}

// readResults returns the newest result of each change, by number. Numbers start at 1.
// A result of another patch, as from another seed, does not count.
func readResults(path string, changes []change) (map[int]result, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	results := map[int]result{}

	for line := range bytes.Lines(data) {
		var r result
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}

		if r.Number >= 1 && r.Number <= len(changes) && r.Patch == changes[r.Number-1].patch() {
			results[r.Number] = r
		}
	}

	return results, nil
}

// appendResult makes a single write, so that hosts can call it concurrently.
func appendResult(path string, r result) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}

	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}

	_, err = file.WriteString(toJSON(r) + "\n")

	return errors.Join(err, file.Close())
}

// pending returns the numbers of the changes to run. only is a list of numbers, "harm", or empty for those without a result.
func pending(only string, count int, results map[int]result) (numbers []int, err error) {
	if only == "" || only == string(verdictHarm) {
		for number := 1; number <= count; number++ {
			if r, done := results[number]; only == "" && !done || only != "" && len(r.Harm) > 0 {
				numbers = append(numbers, number)
			}
		}

		return numbers, nil
	}

	for text := range strings.SplitSeq(only, ",") {
		number, err := strconv.Atoi(text)
		if err != nil || number < 1 || number > count {
			return nil, fmt.Errorf(`ONLY must be "harm" or numbers from 1 to %d, not %q`, count, text)
		}

		numbers = append(numbers, number)
	}

	return numbers, nil
}

// summary lists each harmful change, and counts the verdicts.
func summary(results []result) string {
	var text strings.Builder

	counts := map[verdict]int{}

	for _, r := range slices.SortedFunc(slices.Values(results), func(a, b result) int { return a.Number - b.Number }) {
		counts[r.verdict()]++

		if len(r.Harm) > 0 {
			fmt.Fprintf(&text, "Change %d, %s: %s\n", r.Number, r.Outcome, r.Patch)
		}

		for _, f := range r.Harm {
			fmt.Fprintf(&text, "    %s: %s\n", f.Job, f.Seen)
		}

		if len(r.After) > 0 {
			fmt.Fprintf(&text, "    It did no harm on a new host. The harmed host had taken changes %v before it.\n", r.After)
		}
	}

	text.WriteString("\n")

	for _, v := range []verdict{verdictRefused, verdictRolledBack, verdictKept, verdictLoss, verdictHarm} {
		fmt.Fprintf(&text, "%5d  %s\n", counts[v], v)
	}

	fmt.Fprintf(&text, "%5d  in all\n", len(results))

	return text.String()
}
