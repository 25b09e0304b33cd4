package agent_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	"github.com/cosi-project/runtime/pkg/resource/typed"
	"github.com/cosi-project/runtime/pkg/safe"
	"github.com/siderolabs/gen/ensure"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/keelson-project/keelson/internal/cli"
	"github.com/keelson-project/keelson/pkg/agent"
	"github.com/keelson-project/keelson/pkg/reconcile"
)

type thingSpec struct {
	Colour string `yaml:"colour" protobuf:"1"`
}

func (s thingSpec) DeepCopy() thingSpec { return s }

type (
	thingExtension struct{}
	thing          = typed.Resource[thingSpec, thingExtension]
)

func (thingExtension) ResourceDefinition() meta.ResourceDefinitionSpec {
	return meta.ResourceDefinitionSpec{
		Type: "Widgets.example.com", DefaultNamespace: "example", PrintColumns: []meta.PrintColumn{{Name: "Colour", JSONPath: "{.colour}"}},
	}
}

func init() { ensure.NoError(protobuf.RegisterDynamic[thingSpec]("Widgets.example.com", &thing{})) }

// widgets is a controller that makes one widget for each ID=COLOUR, and then reports the outcome.
func widgets(outcome error, pairs ...string) []agent.Option {
	return []agent.Option{agent.WithResources(&thing{}), agent.WithControllers(&reconcile.Controller{
		ID: "example.Widgets", Out: []controller.Output{reconcile.Output[*thing]()},
		Step: func(ctx context.Context, step *reconcile.Step) (err error) {
			for _, pair := range pairs {
				id, colour, _ := strings.Cut(pair, "=")
				md := resource.NewMetadata("example", "Widgets.example.com", id, resource.VersionUndefined)

				err = errors.Join(err, safe.WriterModify(ctx, step.Runtime(), typed.NewResource[thingSpec, thingExtension](md, thingSpec{}), func(widget *thing) error {
					widget.TypedSpec().Colour = colour
					widget.Metadata().Labels().Set("colour", colour)

					return nil
				}))
			}

			return errors.Join(err, outcome)
		},
	})}
}

// daemon listens on ports of loopback that the kernel chose.
type daemon struct {
	socket, address, metrics string
	log                      *observer.ObservedLogs
	stop                     func()
}

func launch(t *testing.T, dir string, more ...agent.Option) *daemon {
	ctx, cancel := context.WithCancel(t.Context())
	core, log := observer.New(zap.InfoLevel)

	var running sync.WaitGroup

	running.Go(func() {
		assert.NoError(t, agent.Run(ctx, at(dir, append(more, agent.WithLogger(zap.New(core)))...)...))
	})

	d := &daemon{socket: "--socket=" + dir + "/s", log: log, stop: func() { cancel(); running.Wait() }}
	t.Cleanup(d.stop)

	require.Eventually(t, func() bool { return log.FilterMessage("started").Len() > 0 }, time.Minute, time.Millisecond)

	fields := log.FilterMessage("started").All()[0].ContextMap()
	d.address, _ = fields["listen"].(string)
	d.metrics, _ = fields["metrics-listen"].(string)

	return d
}

// output is what a command that still runs has written.
type output struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (o *output) Write(text []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()

	return o.text.Write(text)
}

func (o *output) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()

	return o.text.String()
}

func keelson(t *testing.T, args ...string) (code int, stdout, stderr string) {
	var out, notes output

	code = cli.Run(t.Context(), args, nil, &out, &notes)

	return code, out.String(), notes.String()
}

func succeeds(t *testing.T, args ...string) string {
	t.Helper()

	code, stdout, stderr := keelson(t, args...)
	require.Zero(t, code, stderr)

	return stdout
}

// comesTo waits for a command's results to match.
func comesTo(t *testing.T, want string, args ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, stdout, stderr := keelson(t, args...)
		assert.Regexp(c, want, stdout, stderr)
	}, time.Minute, 10*time.Millisecond)
}

// newPKI returns a directory with a CA, and a server's files.
func newPKI(t *testing.T, more ...string) string {
	dir := t.TempDir()
	succeeds(t, append([]string{"pki", "init", "--dir", dir, "--host", "127.0.0.1"}, more...)...)

	return dir
}

// clientConfig returns the flag for a new one.
func clientConfig(t *testing.T, pkiDir, role string, more ...string) string {
	file := t.TempDir() + "/client.yaml"
	require.NoError(t, os.WriteFile(file, []byte(succeeds(t, append([]string{"pki", "client", "--dir", pkiDir, "--role", role, "--name", "alice"}, more...)...)), 0o600))

	return "--client-config=" + file
}
