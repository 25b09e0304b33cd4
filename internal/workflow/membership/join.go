package membership

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

// JoinRequest is a join line.
type JoinRequest struct {
	bootstrap.Invitation

	Author    string
	Patches   []machineconfig.Layer
	WaitReady bool
}

// Joined is how a join ended.
type Joined struct {
	Result

	Registered, Ready bool
}

// joining is one call of Join.
type joining struct {
	*Member
	JoinRequest
	Joined

	progress Progress
	// spentToken is set on a member whose certificate has expired, and that needs nothing but a new one.
	spentToken string
}

// Join returns when the node has registered or is Ready, or when ctx ends. It writes nothing
// until the cluster has proved itself and the config has passed its checks.
func (m *Member) Join(ctx context.Context, request JoinRequest, progress Progress) Joined {
	j := &joining{Member: m, JoinRequest: request, progress: progress}

	switch member, err := j.standing(ctx); {
	case err != nil:
		j.end(apply.Refused, err)
	case member:
		j.await(ctx, apply.Unchanged)
	default:
		if outcome, err := j.configure(ctx); err != nil {
			j.end(outcome, err)
		} else {
			j.await(ctx, apply.Applied)
		}
	}

	return j.Joined
}

// kubeadmKubeconfig is there on a host that kubeadm has joined.
const kubeadmKubeconfig = "/etc/kubernetes/kubelet.conf"

// standing reports whether the node is in this cluster already, or why it may not join. It goes by
// the files, which are there before the controllers have started.
func (j *joining) standing(ctx context.Context) (member bool, _ error) {
	base, patches, err := j.found()
	if err != nil {
		return false, err
	}

	if last := j.Supervisor.Last(); last != nil && last.Registers() {
		ca, expires := bootstrap.ParseAuthorities(last.Secrets.CA), j.Supervisor.Files.Credentials(last).ClientExpires

		switch {
		case expires.IsZero():
		case len(ca.Pinned(j.Pins)) == 0:
			return false, fmt.Errorf("this node is in the cluster at %s, whose CA does not have the hash that was given, but %s; to move it, run `keelson reset` first",
				last.Secrets.Endpoint, strings.Join(ca.Pins(), " and "))
		case base == nil:
			return false, fmt.Errorf("this node has been in the cluster, and %s is gone; run `keelson reset` first", j.dir.Base())
		case expires.After(time.Now()):
			j.noteUnusedPatches(patches)

			return true, nil
		case last.Secrets.BootstrapToken != "" && bytes.Contains(base, []byte(last.Secrets.BootstrapToken)):
			j.noteUnusedPatches(patches)
			j.spentToken = last.Secrets.BootstrapToken

			return false, nil
		default:
			return false, errors.New("this node's certificate has expired, and config.yaml has no token to replace; set cluster.token with `keelson patch`")
		}
	}

	return false, j.checkVacant(ctx, base)
}

// checkVacant is for a node that has not joined.
func (j *joining) checkVacant(ctx context.Context, base []byte) error {
	if base != nil && !bytes.HasPrefix(base, []byte("# "+joinedMark)) {
		return fmt.Errorf("this node has a config of its own in %s; put the token in its cluster.token and run `keelson apply`, or run `keelson reset` first", j.dir.Base())
	}

	if _, err := os.Stat(kubeadmKubeconfig); err == nil {
		if pid, _ := systemd.PID(ctx); pid != 0 {
			return errors.New("kubeadm has joined this host, and its kubelet is running; take it over with `keelson adopt`, or run `kubeadm reset` first")
		}
	}

	return nil
}

func (j *joining) noteUnusedPatches(present configdir.Files) {
	for _, patch := range j.Patches {
		if !slices.ContainsFunc(present, func(p machineconfig.Layer) bool { return bytes.Equal(p.Data, patch.Data) }) {
			j.warn("the node has joined before, so the patches are not applied; use `keelson patch`")

			return
		}
	}
}

// configure gets the node a config. With an error, the outcome says whether that may have been written.
func (j *joining) configure(ctx context.Context) (apply.Outcome, error) {
	j.progress("discover", "asking "+j.Endpoint+" for its CA and its settings")

	wait := func(reason string) { j.progress("wait", reason) }

	cluster, err := bootstrap.Discover(ctx, j.Invitation, wait)
	if err != nil {
		return apply.Refused, err
	}

	defer cluster.API.Close()

	j.warn(cluster.Warnings...)

	old, patches, err := j.found()
	if err != nil {
		return apply.Refused, err
	} else if j.spentToken != "" {
		return j.apply(ctx, proposal{bytes.ReplaceAll(old, []byte(j.spentToken), []byte(j.Token.Reveal())), patches}, false)
	}

	p, err := j.propose(ctx, cluster, patches, old != nil)
	if err == nil {
		err = j.checkName(ctx, cluster, p)
	}

	if err != nil {
		return apply.Refused, err
	}

	return j.apply(ctx, p, old == nil && j.Supervisor.Last() == nil)
}

// checkName keeps a host from taking over the Node of another, whose kubelet would go on writing to it.
func (j *joining) checkName(ctx context.Context, cluster *bootstrap.Cluster, p proposal) error {
	loaded, err := j.load(p)
	if err != nil {
		return err
	}

	planned, err := j.planOn(ctx, loaded, config.Pin{})
	if l := (launch.Launch{Spec: planned.Spec}); !l.Registers() {
		return errors.New("a patch sets skipNodeRegistration, so the node would never join; take that out")
	} else if err == nil && len(planned.Unmet) == 0 && planned.Problems.Err() == nil {
		j.Nodename = l.Nodename()
	} else {
		return nil // the change loop knows the kubelet's version, and has the last word
	}

	var taken bool

	err = j.retry(ctx, func() error {
		node, err := nodeNamed(ctx, cluster.API, j.Nodename)
		taken = node != nil && isReady(node) && !isThisHost(node)

		return err
	})
	if taken {
		return fmt.Errorf("another host is Ready as the Node %[1]s; give this one a name of its own with -p 'machine: {network: {hostname: NAME}}', "+
			"or if that host is gone, run `kubectl delete node %[1]s`", j.Nodename)
	}

	return err
}

// retry gives the last error from before ctx ended.
func (j *joining) retry(ctx context.Context, try func() error) (last error) {
	for ; ; sleep(ctx, time.Second) {
		err := try()
		if err == nil {
			return nil
		} else if ctx.Err() != nil {
			return cmp.Or(last, err)
		}

		last = fmt.Errorf("%w; check the API server's health", err)
		j.progress("wait", last.Error())
	}
}

// apply leaves a first config to serve its probation by itself, since there is nothing to go back to.
func (j *joining) apply(ctx context.Context, p proposal, first bool) (apply.Outcome, error) {
	var events <-chan apply.Event

	request, until := p.request(j.Author), ""
	if first {
		request.IfRevision, until = new(uint64), "try"
	}

	if err := j.exclusively(ctx, func(context.Context) (err error) {
		if events, err = j.Changes.Submit(ctx, request); err != nil {
			err = errors.New("another change was still under way; see `keelson status`, and try again")
		}

		return err
	}); err != nil {
		return apply.Refused, err
	}

	doing := "starting on the config"

	switch event, err := follow(ctx, events, until, func(step, message string) { doing = message; j.progress(step, message) }); {
	case err != nil:
		return apply.Pending, errors.New("it was still " + doing)
	case event.Outcome == apply.Refused || event.Outcome == apply.RolledBack:
		return apply.Refused, errors.New(event.Message)
	default:
		return apply.Applied, nil
	}
}
