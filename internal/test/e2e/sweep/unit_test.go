package sweep_test

import (
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sampleHelp has the layout of `kubelet --help`.
const sampleHelp = `Flags:
      --enable-server                     Unlike --port, a boolean
      --eviction-hard mapStringString     A mapping
      --feature-gates mapStringBool       Options are:
                First=true|false (BETA - default=true)
                Second=true|false (ALPHA - default=false)
      --node-ip string                    An address
  -v, --v Level                           A number
`

func TestFlagsAndGatesComeFromTheHelp(t *testing.T) {
	values := map[string][]any{}
	for _, c := range flags(sampleHelp) {
		values[c.name] = c.values
	}

	assert.Len(t, values, 5)
	assert.Equal(t, list("true", "false"), values["enable-server"])
	assert.Contains(t, values["eviction-hard"], "memory.available<1Pi")
	assert.Equal(t, list(object{"First": false}, object{"Second": true}), gates(sampleHelp).values)
}

func TestTheSeedDeterminesTheChanges(t *testing.T) {
	changes := generate(1, 1000, sampleHelp)

	assert.Equal(t, changes[:100], generate(1, 100, sampleHelp))
	assert.NotEqual(t, changes[:100], generate(2, 100, sampleHelp))
	assert.Empty(t, untried(changes, sampleHelp))
	assert.NotEmpty(t, untried(changes[:100], sampleHelp))
}

func TestAddressesStayInTheSandbox(t *testing.T) {
	allowed := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("10.244.0.0/16")}
	addresses := regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`).FindAllString(toJSON(patches(generate(1, 2000, sampleHelp))), -1)
	require.NotEmpty(t, addresses)

	for _, text := range addresses {
		assert.True(t, slices.ContainsFunc(allowed, func(p netip.Prefix) bool { return p.Contains(netip.MustParseAddr(text)) }), text)
	}
}

func patches(changes []change) (all []string) {
	for _, c := range changes {
		all = append(all, c.patch())
	}

	return all
}

func TestResume(t *testing.T) {
	path, changes := filepath.Join(t.TempDir(), "results.jsonl"), knownHarms()[:4]
	harm := []finding{{jobLogs, "refused"}}

	for _, r := range []result{
		{Number: 1, Patch: changes[0].patch(), Outcome: applied, Harm: harm},
		{Number: 2, Patch: changes[1].patch(), Outcome: refused, Harm: harm},
		{Number: 3, Patch: "from another seed", Outcome: applied},
		{Number: 1, Patch: changes[0].patch(), Outcome: rolledBack},
	} {
		require.NoError(t, appendResult(path, r))
	}

	results, err := readResults(path, changes)
	require.NoError(t, err)
	assert.Equal(t, verdictRolledBack, results[1].verdict())
	assert.Equal(t, verdictHarm, results[2].verdict())

	for only, want := range map[string][]int{"": {3, 4}, "harm": {2}, "4,1": {4, 1}} {
		numbers, err := pending(only, len(changes), results)
		require.NoError(t, err)
		assert.Equal(t, want, numbers, only)
	}

	_, err = pending("5", len(changes), results)
	assert.Error(t, err)
}
