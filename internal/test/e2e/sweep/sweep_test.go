//go:build linux && sweep

package sweep_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

// fullSweep is the number of changes from which a sweep must cover every field and flag.
const fullSweep = 1000

//nolint:gochecknoglobals // a test's flags have to exist before it runs
var (
	seedFlag    = flag.Uint64("sweep.seed", 1, "what the changes are drawn from")
	changesFlag = flag.Int("sweep.changes", fullSweep, "how many changes the sweep has")
	hostsFlag   = flag.Int("sweep.hosts", 8, "how many hosts run side by side")
	resultsFlag = flag.String("sweep.results", "", "the file that results are appended to")
	onlyFlag    = flag.String("sweep.only", "", `the changes to repeat: "harm", or numbers separated by commas`)
)

func TestMain(m *testing.M) {
	sandbox.Main()
	m.Run()
}

func startRig(t *testing.T) *rig.Rig {
	r, err := rig.Start(t.Context(), os.Stderr)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })

	return r
}

// TestSweep is described in docs/sandbox.md.
func TestSweep(t *testing.T) {
	require.NotEmpty(t, *resultsFlag, "run this test with `make sweep`")
	require.Positive(t, *hostsFlag)
	require.Positive(t, *changesFlag)

	r := startRig(t)
	help := kubeletHelp(t, r)
	changes := generate(*seedFlag, *changesFlag, help)

	if len(changes) >= fullSweep {
		require.Empty(t, untried(changes, help), "no change has these settings")
	}

	results, err := readResults(*resultsFlag, changes)
	require.NoError(t, err)

	numbers, err := pending(*onlyFlag, len(changes), results)
	require.NoError(t, err)

	fmt.Printf("Seed %d: %d changes from %d fields, %d flags and %d feature gates. Running %d of them, with results in %s\n",
		*seedFlag, len(changes), len(fields()), len(flags(help)), len(gates(help).values), len(numbers), *resultsFlag)

	began := time.Now()

	assert.NoError(t, runChanges(t.Context(), r, changes, numbers), "the sweep stopped early; repeat the command to resume")

	results, err = readResults(*resultsFlag, changes)
	require.NoError(t, err)

	all := slices.Collect(maps.Values(results))
	fmt.Printf("\n%s\nThis run took %s.\n", summary(all), time.Since(began).Round(time.Second))

	if slices.ContainsFunc(all, func(r result) bool { return len(r.Harm) > 0 }) {
		t.Errorf("Some changes did harm. To repeat them: make sweep SEED=%d CHANGES=%d RESULTS=%s ONLY=harm", *seedFlag, len(changes), *resultsFlag)
	}
}

func kubeletHelp(t *testing.T, r *rig.Rig) string {
	h, err := r.StartHost(t.Context(), sandbox.HostOptions{Name: "help", NoContainerd: true})
	require.NoError(t, err)

	help, err := h.Run(t.Context(), "kubelet", "--help")
	require.NoError(t, err)
	require.NoError(t, h.Close())
	require.NotEmpty(t, flags(help))
	require.NotEmpty(t, gates(help).values)

	return help
}

func runChanges(ctx context.Context, r *rig.Rig, changes []change, numbers []int) error {
	queue := make(chan int, len(numbers))
	for _, number := range numbers {
		queue <- number
	}

	close(queue)

	group, ctx := errgroup.WithContext(ctx)

	for i := range *hostsFlag {
		group.Go(func() error {
			w := &worker{rig: r, name: fmt.Sprint("sweep-", i)}

			for number := range queue {
				result, err := w.run(ctx, number, changes[number-1])
				if err != nil {
					return fmt.Errorf("change %d: %w", number, err)
				}

				// Checks that another worker's error has cancelled would look like harm.
				if err := ctx.Err(); err != nil {
					return err
				}

				fmt.Printf("%4d %5.1fs  %-11s  %s\n", number, result.Seconds, result.verdict(), changes[number-1])

				if err := appendResult(*resultsFlag, result); err != nil {
					return err
				}
			}

			return w.discardHost(ctx)
		})
	}

	return group.Wait()
}
