package membership

import (
	"github.com/keelson-project/keelson/internal/workflow/apply"
)

// adoptState is a step of an adoption, or the way that it ended.
type adoptState string

// The steps. The old kubelet runs untouched until stoppingUnit. The journal exists from writingJournal
// until committing or endingRollback, and an agent that finds it at startup begins at clearingConfig.
const (
	inspecting      adoptState = "Inspecting"
	checking        adoptState = "Checking"
	writingJournal  adoptState = "WritingJournal"
	stoppingUnit    adoptState = "StoppingUnit"
	copyingIdentity adoptState = "CopyingIdentity"
	applyingConfig  adoptState = "ApplyingConfig"
	waitingForReady adoptState = "WaitingForReady"
	committing      adoptState = "Committing"

	clearingConfig adoptState = "ClearingConfig"
	restoringUnit  adoptState = "RestoringUnit"
	endingRollback adoptState = "EndingRollback"
)

// The final states are the request's outcomes. After rollbackFailed, Member.Run retries the rollback.
const (
	adopted        = adoptState(apply.Applied)
	dryRunPassed   = adoptState(apply.Planned)
	refused        = adoptState(apply.Refused)
	rolledBack     = adoptState(apply.RolledBack)
	rollbackFailed = adoptState(apply.Pending)
)

// next returns the state that follows a step. Keelson has a config only while the unit is masked,
// so the two kubelets never run at the same time.
func (s adoptState) next(failed, dryRun bool) adoptState {
	after := map[adoptState]struct{ success, failure adoptState }{
		inspecting:      {checking, refused},
		checking:        {writingJournal, refused},
		writingJournal:  {stoppingUnit, refused},
		stoppingUnit:    {copyingIdentity, clearingConfig},
		copyingIdentity: {applyingConfig, clearingConfig},
		applyingConfig:  {waitingForReady, clearingConfig},
		waitingForReady: {committing, clearingConfig},
		committing:      {adopted, clearingConfig},
		clearingConfig:  {restoringUnit, rollbackFailed},
		restoringUnit:   {endingRollback, rollbackFailed},
		endingRollback:  {rolledBack, rollbackFailed},
	}[s]

	switch {
	case failed:
		return after.failure
	case dryRun && s == checking:
		return dryRunPassed
	default:
		return after.success
	}
}
