package machineconfig_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// layers names the texts base, p1, p2 and so on.
func layers(texts ...string) []machineconfig.Layer {
	all := make([]machineconfig.Layer, len(texts))
	for i, text := range texts {
		all[i] = machineconfig.Layer{Name: fmt.Sprint("p", i), Data: []byte(text)}
	}

	all[0].Name = "base"

	return all
}

func load(texts ...string) (*machineconfig.Config, machineconfig.Problems) {
	all := layers(texts...)

	return machineconfig.Load(all[0], all[1:]...)
}

func mustLoad(t require.TestingT, texts ...string) *machineconfig.Config {
	config, problems := load(texts...)
	require.NoError(t, problems.Err())

	return config
}

func merged(t require.TestingT, texts ...string) string {
	text, err := mustLoad(t, texts...).YAML()
	require.NoError(t, err)

	return string(text)
}

// documents decodes a YAML stream, so that comparisons ignore its layout.
func documents(t *testing.T, stream string) []any {
	var all []any

	for text := range strings.SplitSeq(stream, "\n---\n") {
		var document any

		require.NoError(t, yaml.Unmarshal([]byte(text), &document))

		all = append(all, document)
	}

	return all
}

func kubelet(settings string) string { return "machine: {kubelet: {" + settings + "}}" }
