// Package nodeclient is the agent's edge towards the API server. With the kubelet's own credential it
// watches the Node and its pods, keeps the Node's labels, drains it, and records Events.
package nodeclient

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cosi-project/runtime/pkg/controller"
	"github.com/cosi-project/runtime/pkg/state"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/connrotation"

	"github.com/keelson-project/keelson/pkg/kubelet"
)

// CertificateFile is where the kubelet keeps its client certificate, with the key.
const CertificateFile = kubelet.CertDir + "/kubelet-client-current.pem"

// Cluster is this node's link to its cluster. Its methods may be called concurrently, and work
// only while its controllers run.
type Cluster struct {
	// Redact, if set, takes the secrets out of an Event's message.
	Redact func(string) string

	state           state.State
	certificateFile string
	dial            connrotation.DialFunc

	mutex   sync.Mutex
	view    view
	changed chan struct{} // closed and replaced with each new view or Event
	outbox  []*event

	// cordoning makes a look at holds and the write that follows from it one act.
	cordoning sync.Mutex
	holds     atomic.Int32
}

// view is what is known of the cluster at one moment. What it points to is never changed.
type view struct {
	standalone bool
	// name is empty before the first KubeletSpec, and for a standalone node.
	name string
	// client is nil while there is no credential.
	client *client
	// live is set while the Node and the pods are being watched. If not, trouble says why, unless
	// the first contact is still being made.
	live    bool
	trouble error

	serverVersion string
	node          *corev1.Node
	pods          map[string]*pod
}

// New makes a Cluster. certificateFile is CertificateFile but in tests.
func New(st state.State, certificateFile string) *Cluster {
	return &Cluster{state: st, certificateFile: certificateFile, dial: dialTCP, changed: make(chan struct{})}
}

// Controllers returns the controllers that do the work.
func (c *Cluster) Controllers() []controller.Controller {
	return []controller.Controller{c.statusController(), c.nodeController(), c.eventController()}
}

// look returns the view, and a channel that is closed once there is news.
func (c *Cluster) look() (view, <-chan struct{}) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	return c.view, c.changed
}

func (c *Cluster) update(change func(*view)) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	change(&c.view)
	close(c.changed)
	c.changed = make(chan struct{})
}

// notify wakes those who wait for news that is not in the view.
func (c *Cluster) notify() { c.update(func(*view) {}) }

// wakeOnNews is a controller's Watch.
func (c *Cluster) wakeOnNews(ctx context.Context, wake func()) error {
	for {
		_, news := c.look()

		wake()

		select {
		case <-ctx.Done():
			return nil
		case <-news:
		}
	}
}

// usable says why no request can be made, if so.
func (v view) usable() error {
	switch {
	case v.standalone:
		return errors.New("this node is standalone, so it has no Node in any cluster")
	case v.client == nil:
		return errors.New("this node is not signed in to its cluster; see `keelson status`")
	default:
		return nil
	}
}

// away words a failure to talk to the API server.
func (v view) away(err error) error {
	return fmt.Errorf("the API server at %s: %w", v.client.endpoint, plain(err))
}
