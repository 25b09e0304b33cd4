//go:build linux && e2e

package e2e_test

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
)

// lastLine ends each file of the soak's config, so that a partly written file can be detected.
const lastLine = "\n# end\n"

// settings is everything that the soak's changes can alter.
type settings struct {
	// pods is in two files, so that a mixture of two revisions can be detected.
	pods      int
	label     int
	staticPod bool
	version   string
}

// filesOf returns all files of the config directory.
func (s *soak) filesOf(of settings) map[string]string {
	files := map[string]string{
		"config.yaml":          s.rig.Config(),
		"patches/a.yaml":       underKubelet(fmt.Sprintf("extraConfig: {maxPods: %d}", of.pods)),
		"patches/b.yaml":       underKubelet(fmt.Sprintf("extraConfig: {podsPerCore: %d}", of.pods)),
		"patches/kubelet.yaml": s.kubelets[of.version],
		"patches/label.yaml":   fmt.Sprintf("machine: {nodeLabels: {soak: '%d'}}", of.label),
	}
	if of.staticPod {
		files["patches/static.yaml"] = "machine: {pods: [" + staticPod("static") + "]}"
	}

	for name := range files {
		files[name] += lastLine
	}

	return files
}

// soakChange is a kind of change.
type soakChange struct {
	name string
	// prepare returns what the node runs if the change is applied, and the request, which is nil for a SIGHUP.
	prepare func(s *soak, number int) (settings, *keelsonv1.ApplyRequest)
	// outcome is the expected outcome without a fault.
	outcome keelsonv1.Outcome
	// steps lists the progress steps at which a fault may be injected.
	steps            []string
	restarts, byHand bool
}

func soakChanges() []soakChange {
	const applied = keelsonv1.Outcome_OUTCOME_APPLIED

	short, long := []string{"validate", "check"}, []string{"check", "try", "probation", "probation", "keep"}

	return []soakChange{
		{name: "change two files", prepare: (*soak).changePods, outcome: applied, steps: long, restarts: true},
		{name: "change the version", prepare: (*soak).changeVersion, outcome: applied, steps: append([]string{"pin"}, long...), restarts: true},
		{name: "edit two files by hand", prepare: (*soak).editPods, outcome: applied, steps: long, restarts: true, byHand: true},
		{name: "edit two files by hand, and send SIGHUP", prepare: (*soak).editAndHangUp, steps: []string{"probation", "probation"}, restarts: true, byHand: true},
		{name: "roll back", prepare: (*soak).rollBack, outcome: applied, steps: long, restarts: true},
		{name: "change a label", prepare: (*soak).changeLabel, outcome: applied, steps: short},
		{name: "add or remove a static pod", prepare: (*soak).toggleStaticPod, outcome: applied, steps: short},
		{name: "try, and never confirm", prepare: (*soak).tryPods, outcome: keelsonv1.Outcome_OUTCOME_UNCONFIRMED, steps: long, restarts: true},
		{name: "leave no room for the pod", prepare: badPatch(underKubelet("extraConfig: {kubeReserved: {memory: 900Ti}}")), outcome: keelsonv1.Outcome_OUTCOME_REFUSED, steps: short},
		{
			// On a busy machine, this kubelet could pass a short probation before it exits.
			name: "kill the kubelet at its start", prepare: badPatch(underKubelet(diesAtStart) + "\n---\n" + underHost("probation: 30s")),
			outcome: keelsonv1.Outcome_OUTCOME_ROLLED_BACK, steps: []string{"try", "probation", "rollback", "rollback"}, restarts: true,
		},
	}
}

func patchRequest(name, text string) *keelsonv1.ApplyRequest {
	return &keelsonv1.ApplyRequest{Change: &keelsonv1.ApplyRequest_Patch{Patch: &keelsonv1.Patch{Name: name, Content: []byte(text), Delete: text == ""}}}
}

func (s *soak) patchTo(next settings, name string) (settings, *keelsonv1.ApplyRequest) {
	return next, patchRequest(name, s.filesOf(next)["patches/"+name+".yaml"])
}

func badPatch(text string) func(*soak, int) (settings, *keelsonv1.ApplyRequest) {
	return func(s *soak, _ int) (settings, *keelsonv1.ApplyRequest) {
		return s.now.settings, patchRequest("bad", text+lastLine)
	}
}

func (s *soak) changePods(number int) (settings, *keelsonv1.ApplyRequest) {
	next, config := s.now.settings, &keelsonv1.Config{}
	next.pods = 100 + number

	for path, text := range s.filesOf(next) {
		if name, isPatch := strings.CutPrefix(path, "patches/"); isPatch {
			config.Patches = append(config.Patches, &keelsonv1.File{Name: name, Content: []byte(text)})
		} else {
			config.Base = []byte(text)
		}
	}

	return next, &keelsonv1.ApplyRequest{Change: &keelsonv1.ApplyRequest_Config{Config: config}}
}

func (s *soak) tryPods(number int) (settings, *keelsonv1.ApplyRequest) {
	_, request := s.changePods(number)
	request.TryFor = &durationpb.Duration{Seconds: 2}

	return s.now.settings, request
}

func (s *soak) editPods(number int) (settings, *keelsonv1.ApplyRequest) {
	next, _ := s.changePods(number)

	for _, name := range []string{"patches/a.yaml", "patches/b.yaml"} {
		s.sh("cd /etc/keelson; printf %%s %s > .edit; mv .edit %s", quoted(s.filesOf(next)[name]), name)
	}

	return next, &keelsonv1.ApplyRequest{}
}

func (s *soak) editAndHangUp(number int) (settings, *keelsonv1.ApplyRequest) {
	next, _ := s.editPods(number)

	return next, nil
}

// reapplyEdit runs `keelson apply` until an edit that hit a fault is active. The agent retries a
// SIGHUP by itself, unless the change was rolled back.
func (s *soak) reapplyEdit(wanted settings, hangup bool) {
	s.until(func() error {
		if status, _ := s.status(); !hangup || strings.Contains(fmt.Sprint(status.GetProblems()), "rolled back") {
			_, _ = s.Run(s.ctx(), "keelson", "apply") // a failure is retried
		}

		_, err := s.check(wanted)

		return err
	})
}

func (s *soak) changeVersion(int) (settings, *keelsonv1.ApplyRequest) {
	next := s.now.settings
	next.version = map[string]string{previousVersion(): currentVersion(), currentVersion(): previousVersion()}[next.version]

	return s.patchTo(next, "kubelet")
}

func (s *soak) changeLabel(number int) (settings, *keelsonv1.ApplyRequest) {
	next := s.now.settings
	next.label = number

	return s.patchTo(next, "label")
}

func (s *soak) toggleStaticPod(int) (settings, *keelsonv1.ApplyRequest) {
	next := s.now.settings
	next.staticPod = !next.staticPod

	return s.patchTo(next, "static")
}

func (s *soak) rollBack(number int) (settings, *keelsonv1.ApplyRequest) {
	// There may be no earlier revision yet, or it may have been pruned.
	if s.before == s.now || s.sh("keelson get revisions %d > /dev/null 2>&1 && echo kept; true", s.before.number) == "" {
		return s.changePods(number)
	}

	return s.before.settings, &keelsonv1.ApplyRequest{Change: &keelsonv1.ApplyRequest_Rollback{Rollback: &keelsonv1.Rollback{Revision: s.before.number}}}
}

func outcomeName(outcome keelsonv1.Outcome) string {
	if outcome == keelsonv1.Outcome_OUTCOME_UNSPECIFIED {
		return "unanswered"
	}

	return strings.ToLower(strings.TrimPrefix(outcome.String(), "OUTCOME_"))
}
