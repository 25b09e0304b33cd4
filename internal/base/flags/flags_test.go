package flags_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/internal/base/flags"
)

func TestARepeatedFlagReadsAsTheKubeletReadsIt(t *testing.T) {
	set := flags.Parse([]string{"--v=1", "--node-labels=a=1,b=2", "--v=2", "--node-labels= b = 3 ,c", "--empty="})

	assert.Equal(t, "2", set.Get("v"))
	assert.Equal(t, map[string]string{"a": "1", "b": "3", "c": ""}, set.NodeLabels())
	assert.True(t, set.Has("empty"))
	assert.False(t, set.Has("absent"))
	assert.Empty(t, set.Get("absent"))
}
