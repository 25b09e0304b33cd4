package nodeclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cosi-project/runtime/pkg/safe"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-project/keelson/resources/runtime"
)

// cordonAnnotation marks a cordon as the agent's, and says for whom it was set.
const cordonAnnotation = "keelson.dev/cordoned-for"

// cordoner is whose a cordon is.
type cordoner string

const (
	nobody   cordoner = ""
	change   cordoner = "change"
	operator cordoner = "operator"
	stranger cordoner = "stranger"
)

func cordonerOf(node *corev1.Node) cordoner {
	// The mark outlives a cordon that was lifted and set again while the agent was away.
	setByAnother := slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != manager && entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:unschedulable"`)
	})

	switch mark := cordoner(node.Annotations[cordonAnnotation]); {
	case !node.Spec.Unschedulable:
		return nobody
	case setByAnother || mark != change && mark != operator:
		return stranger
	default:
		return mark
	}
}

// cordonPatch cordons for someone, or for nobody lifts the cordon.
func cordonPatch(whose cordoner) *nodePatch {
	p := newPatch()
	if p.Spec.Unschedulable, p.Metadata.Annotations[cordonAnnotation] = new(whose != nobody), nil; whose != nobody {
		p.Metadata.Annotations[cordonAnnotation] = new(string(whose))
	}

	return p
}

// Hold keeps a cordon that DrainHeld sets in place, until all who hold it have released it. Nobody
// holds one that an earlier process left behind, so that is lifted too.
func (c *Cluster) Hold() (release func()) {
	c.holds.Add(1)

	return sync.OnceFunc(func() {
		c.holds.Add(-1)
		c.notify()
	})
}

// leftover is the patch that removes a change's cordon that nobody holds, or a mark that is no longer true.
func (c *Cluster) leftover(node *corev1.Node) *nodePatch {
	_, marked := node.Annotations[cordonAnnotation]

	switch whose := cordonerOf(node); {
	case whose == change && c.holds.Load() == 0:
		return cordonPatch(nobody)
	case marked && (whose == nobody || whose == stranger):
		p := newPatch()
		p.Metadata.Annotations[cordonAnnotation] = nil

		return p
	default:
		return nil
	}
}

func (c *Cluster) amendCordon(ctx context.Context, v view, decide func(*corev1.Node) *nodePatch) error {
	c.cordoning.Lock()
	defer c.cordoning.Unlock()

	return v.client.amend(ctx, v.name, decide)
}

var errPaused = errors.New("the node is paused, so it changes nothing in the cluster; run `keelson resume` first")

func (c *Cluster) paused(ctx context.Context) bool {
	service, err := safe.StateGetByID[*runtime.Service](ctx, c.state, runtime.KubeletServiceID)

	return err == nil && service.TypedSpec().Paused
}

// command changes the cordon on someone's order. It returns whose the cordon was before, and the Node's name.
func (c *Cluster) command(ctx context.Context, decide func(before cordoner) *nodePatch) (before cordoner, name string, err error) {
	v, _ := c.look()
	if err := v.usable(); err != nil {
		return before, v.name, err
	}

	if c.paused(ctx) {
		return before, v.name, errPaused
	}

	err = c.amendCordon(ctx, v, func(node *corev1.Node) *nodePatch {
		before = cordonerOf(node)

		return decide(before)
	})

	switch {
	case apierrors.IsNotFound(err):
		err = fmt.Errorf("the cluster has no Node %s; see `keelson status`", v.name)
	case err != nil:
		err = fmt.Errorf("%w; see `keelson status`, and try again", v.away(err))
	}

	return before, v.name, err
}

// cordon leaves a cordon that is there as it is, but that an operator takes over a change's.
func (c *Cluster) cordon(ctx context.Context, whose cordoner, progress func(string)) (name string, err error) {
	before, name, err := c.command(ctx, func(before cordoner) *nodePatch {
		if before == nobody || before == change && whose == operator {
			return cordonPatch(whose)
		}

		return nil
	})

	switch {
	case err != nil:
		return name, err
	case before == nobody:
		c.Announce(false, "Cordoned", "Cordoned for a drain, on behalf of "+map[cordoner]string{change: "a change", operator: "an operator"}[whose])
		progress("cordoned " + name)
	case before == stranger:
		progress(name + " was already cordoned by someone else, and stays so until they lift that")
	default:
		progress(name + " was already cordoned")
	}

	return name, nil
}

// Uncordon lifts a cordon that Drain has set. It is no error if there is none.
func (c *Cluster) Uncordon(ctx context.Context) error {
	var lifted bool

	before, name, err := c.command(ctx, func(before cordoner) *nodePatch {
		if lifted = before == operator || before == change && c.holds.Load() == 0; lifted {
			return cordonPatch(nobody)
		}

		return nil
	})

	switch {
	case err != nil || before == nobody:
		return err
	case lifted:
		c.Announce(false, "Uncordoned", "Uncordoned on behalf of an operator")

		return nil
	case before == change:
		return errors.New("a change has cordoned the Node, and lifts that when it ends; see `keelson status`")
	default:
		return fmt.Errorf("someone else has cordoned the Node, so it stays so; an administrator can lift that: kubectl uncordon %s", name)
	}
}
