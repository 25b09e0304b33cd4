package membership

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

// JoinRequest asks to join a cluster with a bootstrap token.
type JoinRequest struct {
	bootstrap.JoinArgs

	Author    string
	Patches   []machineconfig.Layer
	WaitReady bool
}

// JoinResult is the result of Join.
type JoinResult struct {
	Result

	Registered, Ready bool
}

// joiner carries out one JoinRequest.
type joiner struct {
	*shared
	JoinRequest
	JoinResult

	progress Progress
	// oldToken is set if the node has joined before, but its certificate has expired. Only the token is then replaced.
	oldToken string
}

// Join returns when the node has registered or is Ready, or when ctx ends. It writes nothing until
// the cluster is verified and the config has passed preflight.
func (m *Member) Join(ctx context.Context, request JoinRequest, progress Progress) JoinResult {
	j := &joiner{shared: m.shared, JoinRequest: request, progress: progress}

	if err := j.run(ctx); err != nil {
		j.Outcome, j.Message = cmp.Or(j.Outcome, apply.Refused), err.Error()
	}

	return j.JoinResult
}

func (j *joiner) run(ctx context.Context) error {
	if joined, err := j.alreadyJoined(ctx); err != nil {
		return err
	} else if joined {
		return j.waitForNode(ctx, apply.Unchanged)
	}

	if err := j.configure(ctx); err != nil {
		return err
	}

	return j.waitForNode(ctx, apply.Applied)
}

// alreadyJoined reports whether the node is a working member of this cluster, or returns why it may
// not join. It reads files, not resources, because the controllers may not have started yet.
func (j *joiner) alreadyJoined(ctx context.Context) (bool, error) {
	found, hasBase, err := j.readConfig()
	last, lastErr := j.Supervisor.LastLaunch()

	if err := cmp.Or(err, lastErr); err != nil {
		return false, err
	} else if !j.hasClientCertificate(last) {
		return false, j.checkHostUnused(ctx, found, hasBase)
	}

	switch ca, token := bootstrap.CABundle(certs.Parse([]byte(last.Secrets.CA))), last.Secrets.BootstrapToken; {
	case len(ca.Pinned(j.Pins)) == 0:
		return false, fmt.Errorf("this node is in the cluster at %s, whose CA does not match the given hash: it has %s; to move the node, run `keelson reset` first",
			last.Secrets.Endpoint, strings.Join(ca.Pins(), " and "))
	case !hasBase:
		return false, fmt.Errorf("this node has joined before, but %s is missing; run `keelson reset` first", j.dir.Base())
	case j.files.Credentials(last).ClientExpires.After(time.Now()):
	case token != "" && bytes.Contains(found[0].Data, []byte(token)):
		j.oldToken = token
	default:
		return false, errors.New("this node's certificate has expired, and config.yaml has no token to replace; set cluster.token with `keelson patch`")
	}

	if slices.ContainsFunc(j.Patches, func(given machineconfig.Layer) bool {
		return !slices.ContainsFunc(found[1:], func(present machineconfig.Layer) bool { return bytes.Equal(present.Data, given.Data) })
	}) {
		j.warn("the node has joined before, so the patches are not applied; use `keelson patch`")
	}

	return j.oldToken == "", nil
}

// hasClientCertificate reports whether the last launch, which may be nil, has ever joined a cluster.
func (s *shared) hasClientCertificate(last *launch.Launch) bool {
	return last != nil && !s.files.Credentials(last).ClientExpires.IsZero()
}

// checkHostUnused refuses a host that has a config not written by a join, or that kubeadm is using.
func (j *joiner) checkHostUnused(ctx context.Context, found configdir.Files, hasBase bool) error {
	if hasBase && !bytes.HasPrefix(found[0].Data, []byte("# "+joinHeader)) {
		return fmt.Errorf("this node already has a config in %s; put the token in its cluster.token and run `keelson apply`, or run `keelson reset` first", j.dir.Base())
	}

	if _, err := os.Stat(j.Root + "/etc/kubernetes/kubelet.conf"); err == nil {
		if pid, _ := j.Unit.MainPID(ctx); pid != 0 {
			return errors.New("kubeadm has joined this host, and its kubelet is running; take it over with `keelson adopt`, or run `kubeadm reset` first")
		}
	}

	return nil
}

// configure verifies the cluster, generates the config and submits it.
func (j *joiner) configure(ctx context.Context) error {
	j.progress("discover", "fetching the CA and the cluster's settings from "+j.Endpoint)

	cluster, err := bootstrap.Discover(ctx, j.JoinArgs, func(reason string) { j.progress("wait", reason) })
	if err != nil {
		return err
	}

	defer cluster.Client.Close()

	j.warn(cluster.Warnings...)

	found, hasBase, err := j.readConfig()
	if err != nil {
		return err
	}

	// A repeated join replaces the patches of the previous one, unless only the token is replaced. The
	// apply loop reads the other patches itself, so that a change made in the meantime is not undone.
	keep := func(name string) bool { return !hasBase || j.oldToken != "" || !isJoinPatch(name) }

	if j.oldToken != "" {
		base := bytes.ReplaceAll(found.Get(j.dir.Base()).Data, []byte(j.oldToken), []byte(j.Token.Reveal()))

		return j.submit(ctx, configdir.Files{{Data: base}}, keep, false)
	}

	kept := slices.DeleteFunc(found, func(file machineconfig.Layer) bool { return !keep(filepath.Base(file.Name)) })

	generated, err := j.generateConfig(ctx, cluster, kept)
	if err != nil {
		return err
	} else if err := j.checkName(ctx, cluster.Client, kept.With(generated...)); err != nil {
		return err
	}

	return j.submit(ctx, configdir.Files{}.With(generated...), keep, !hasBase && j.neverLaunched())
}

// checkName refuses a name that another Ready host is using: both kubelets would write to the same Node.
func (j *joiner) checkName(ctx context.Context, client bootstrap.Client, files configdir.Files) error {
	loaded, err := files.Load()
	if err != nil {
		return err
	}

	planned, err := j.plan(ctx, loaded, config.Pin{})
	next, complete := launch.Launch{Spec: planned.Spec}, err == nil && planned.Problems.Err() == nil && len(planned.Unmet) == 0

	if !next.Registers() {
		return errors.New("a patch sets skipNodeRegistration, so the node would never join; remove that setting")
	} else if !complete {
		return nil // the apply loop decides, because it knows the kubelet's version
	}

	var node *corev1.Node

	j.Nodename = next.Nodename()

	err = j.retry(ctx, func() (err error) {
		node, err = findNode(ctx, client, j.Nodename)

		return err
	})
	if node != nil && isReady(node) && !isThisHost(j.Root, node.Status.NodeInfo) {
		return fmt.Errorf("another host is Ready as the Node %[1]s; give this host a different name with -p 'machine: {network: {hostname: NAME}}', "+
			"or if the other host is gone, run `kubectl delete node %[1]s`", j.Nodename)
	}

	return err
}

// isThisHost compares both IDs, because cloned machines share a machine ID and containers share a boot ID.
func isThisHost(root string, info corev1.NodeSystemInfo) bool {
	machineID, _ := os.ReadFile(root + "/etc/machine-id")
	bootID, _ := os.ReadFile(root + "/proc/sys/kernel/random/boot_id")

	return info.MachineID == string(bytes.TrimSpace(machineID)) && info.BootID == string(bytes.TrimSpace(bootID))
}

// retry repeats a request to the API server until it succeeds or ctx ends.
func (j *joiner) retry(ctx context.Context, request func() error) error {
	const remedy = "; check the API server's health"

	if err := bootstrap.Retry(ctx, func(reason string) { j.progress("wait", reason+remedy) }, request); err != nil {
		return fmt.Errorf("%w%s", err, remedy)
	}

	return nil
}

// submit waits for the outcome of the change. For a first config it waits only until the config is
// active: there is no revision to roll back to, so probation cannot change the result.
func (j *joiner) submit(ctx context.Context, files configdir.Files, keep func(patch string) bool, first bool) error {
	var events <-chan apply.Event

	request, untilStep := applyRequest(j.Author, files), ""
	request.Config.KeepFromDirectory = keep

	if first {
		request.IfRevision, untilStep = new(uint64), "try"
	}

	if err := j.withLock(ctx, func(context.Context) (err error) {
		if events, err = j.Changes.Submit(ctx, request); err != nil {
			return errors.New("another change is still in progress; see `keelson status` and try again")
		}

		return nil
	}); err != nil {
		return err
	}

	lastMessage := "starting to apply the config"

	event, err := follow(ctx, events, untilStep, func(step, message string) {
		lastMessage = message
		j.progress(step, message)
	})
	if err != nil {
		j.Outcome = apply.Pending // the config may have been written

		return errors.New("the change has not finished; its last step was: " + lastMessage)
	} else if event.Outcome == apply.Refused || event.Outcome == apply.RolledBack {
		return errors.New(event.Message)
	}

	return nil
}
