package kubeletlog_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelson-project/keelson/internal/kubeletconfig/logformat"
	"github.com/keelson-project/keelson/internal/platform/kubeletlog"
)

func write(t *testing.T, log kubeletlog.File, text string) {
	file, err := log.Open()
	require.NoError(t, err)

	_, err = file.WriteString(text)
	require.NoError(t, errors.Join(err, file.Close()))
}

func TestTailAndSinceSpanTheRotation(t *testing.T) {
	log := kubeletlog.In(t.TempDir())
	write(t, log, strings.Repeat("x", kubeletlog.MaxSize)+"\n"+`{"ts":1000,"msg":"a"}`+"\n"+`{"ts":3000,"msg":"b"}`+"\n")
	require.NoError(t, log.Rotate())
	require.Zero(t, log.Size())
	write(t, log, "trace\nunfinished")

	read := func(query kubeletlog.Query) (texts []string) {
		require.NoError(t, log.Read(t.Context(), query, func(line string) error {
			texts = append(texts, logformat.Parse(line, time.Now()).Text)

			return nil
		}))

		return texts
	}

	assert.Equal(t, []string{"a", "b", "trace"}, read(kubeletlog.Query{Tail: 3}))
	assert.Equal(t, []string{"b", "trace"}, read(kubeletlog.Query{Tail: -1, Since: time.Unix(2, 0)}))
	assert.Empty(t, read(kubeletlog.Query{}))
	assert.Len(t, read(kubeletlog.Query{Tail: -1})[0], 64<<10)
}

func TestFollowMissesAndRepeatsNothingAcrossRotations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, lines := kubeletlog.In(t.TempDir()), make(chan string, 100)
		ctx, stop := context.WithCancel(t.Context())

		go func() {
			defer close(lines)

			assert.NoError(t, log.Read(ctx, kubeletlog.Query{Follow: true}, func(line string) error {
				lines <- line[:1]

				return nil
			}))
		}()

		synctest.Wait()

		for _, letters := range []string{"abc", "def"} {
			write(t, log, letters[:1]+strings.Repeat(".", kubeletlog.MaxSize)+"\n")
			time.Sleep(1050 * time.Millisecond)
			write(t, log, letters[1:2]+"\n")
			require.NoError(t, log.Rotate())
			write(t, log, letters[2:]+"\n")
			time.Sleep(time.Second + 20*time.Millisecond)
		}

		stop()

		var got string
		for line := range lines {
			got += line
		}

		assert.Equal(t, "abcdef", got)
	})
}

func TestSecretsAreMaskedByDefault(t *testing.T) {
	log := kubeletlog.In(t.TempDir())
	write(t, log, `{"ts":1,"msg":"Adding pod URL","v":0,"URL":"http://u:hunter2@a/?token=hunter2","header":{"Authorization":["hunter2"]}}
{"ts":1,"msg":"FLAG: --manifest-url-header=\"A:hunter2\"\n","v":1}
{"ts":1,"msg":"settings","v":5,"dump":"StaticPodURLHeader:map[A:[hunter2] B:[hunter2]] Port:1"}
I0101 00:00:00.000000 1 a.go:1] "Adding pod URL" header={"A":["hunter2"]} password="hunter2"
{"ts":1,"msg":"get \"https://hunter2@a/b\"","v":0,"list":"x\nhttps://u:a/hunter2@a","URL":"https://a/?key=x@hunter2"}
`)

	for _, entry := range log.Recent(0) {
		assert.NotContains(t, entry.Text, "hunter2")
		assert.False(t, entry.Time.IsZero(), "%s is no longer valid", entry.Text)
	}

	for _, show := range []bool{false, true} {
		require.NoError(t, log.Read(t.Context(), kubeletlog.Query{Tail: -1, ShowSecrets: show}, func(line string) error {
			assert.Equal(t, show, strings.Contains(line, "hunter2"), line)

			return nil
		}))
	}
}
