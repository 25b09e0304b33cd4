package doctor

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/resources/host"
)

func TestACheckThatHangsOrPanicsDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var slowRuns atomic.Int32

		release := make(chan struct{})
		checks := []*Check{
			{Name: "slow", run: func(*checker) findings { slowRuns.Add(1); <-release; return ok("") }},
			{Name: "buggy", run: func(*checker) findings { panic("oops") }},
			{Name: "quick", run: func(*checker) findings { return ok("") }},
		}
		run := func() (results map[string]host.CheckResult, last string) {
			results = map[string]host.CheckResult{}

			require.NoError(t, Stream(t.Context(), Target{Spec: specOf("")}, checks, func(o Outcome) error {
				results[o.Name], last = o.Result, o.Name

				return nil
			}))

			return results, last
		}

		for range 2 {
			results, last := run()
			assert.Equal(t, map[string]host.CheckResult{"slow": host.CheckUnknown, "buggy": host.CheckSkipped, "quick": host.CheckOK}, results)
			assert.Equal(t, "slow", last)
		}

		assert.EqualValues(t, 1, slowRuns.Load(), "a check that hangs was started again")

		close(release)
		synctest.Wait()

		results, _ := run()
		assert.Equal(t, host.CheckOK, results["slow"])
	})
}
