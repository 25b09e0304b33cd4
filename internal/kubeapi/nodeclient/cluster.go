// Package nodeclient talks to the API server with the kubelet's credential. It watches the Node and
// its pods, patches, cordons and drains the Node, and sends Events. internal/controllers/node drives it.
package nodeclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cosi-project/runtime/pkg/state"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
	"github.com/keelson-project/keelson/pkg/kubelet"
)

// CertificateFile is where the kubelet keeps its client certificate and key.
const CertificateFile = kubelet.CertDir + "/kubelet-client-current.pem"

// Cluster is this node's connection to its cluster. It is safe for concurrent use, and works only while a Session runs.
type Cluster struct {
	// Redact, if set, removes secrets from the message of an Event or of the condition.
	Redact func(string) string
	// Dial opens connections to the API server. Tests replace it.
	Dial connrotation.DialFunc

	state           state.State
	certificateFile string

	mutex    sync.Mutex
	snapshot Snapshot
	changed  chan struct{} // closed and replaced on each update

	// cordonMutex makes reading holds and then patching the cordon one atomic step.
	cordonMutex sync.Mutex
	holds       atomic.Int32
	// conditionMutex keeps a write of the condition from overtaking its removal.
	conditionMutex sync.Mutex
}

// Snapshot is what is known of the cluster at one moment. The data that it points to must not be modified.
type Snapshot struct {
	Observed

	Standalone bool
	// Name and Endpoint are empty before the first KubeletSpec, and for a standalone node.
	Name, Endpoint string
	// Live is set while the Node and the pods are being watched. Otherwise Err says why not, or is
	// nil during the first connection attempt.
	Live bool
	Err  error
	// Events have not been sent yet. The oldest is first.
	Events []*Event
	// LeftAt is when the node last left a cluster.
	LeftAt time.Time

	// client is nil while there is no credential.
	client *client

	condition        Condition
	conditionRemoved bool
}

// Observed is what the API server last reported. Node is nil if it is not registered.
type Observed struct {
	ServerVersion string
	Node          *corev1.Node
	Pods          map[string]*Pod
	// Deletion is set while a Node that this agent has seen is missing.
	Deletion *Deletion
}

// New returns a Cluster. certificateFile is CertificateFile, except in tests.
func New(st state.State, certificateFile string) *Cluster {
	return &Cluster{state: st, certificateFile: certificateFile, Dial: dialTCP, changed: make(chan struct{})}
}

// Snapshot returns the current snapshot.
func (c *Cluster) Snapshot() Snapshot {
	s, _ := c.subscribe()

	return s
}

// subscribe also returns a channel that the next update closes.
func (c *Cluster) subscribe() (Snapshot, <-chan struct{}) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	return c.snapshot, c.changed
}

func (c *Cluster) update(change func(*Snapshot)) {
	c.mutex.Lock()
	defer c.mutex.Unlock()

	change(&c.snapshot)
	close(c.changed)
	c.changed = make(chan struct{})
}

// Watch calls wake at once and after each update, until ctx ends. It fits reconcile.Controller.Watch.
func (c *Cluster) Watch(ctx context.Context, wake func()) error {
	for {
		_, changed := c.subscribe()

		wake()

		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
	}
}

// Generic returns a client for objects of any kind that shares the node's connection, or nil while
// there is no credential. A new credential replaces the client, so do not keep it.
func (c *Cluster) Generic() rest.Interface {
	if s := c.Snapshot(); s.client != nil {
		return s.client.generic
	}

	return nil
}

// ServerVersion asks the API server for its version now, and updates the snapshot.
func (c *Cluster) ServerVersion(ctx context.Context) (string, error) {
	s := c.Snapshot()
	if !s.Live {
		return "", cmp.Or(s.Err, errors.New("the node is not connected to its cluster"))
	}

	version, err := s.client.serverVersion(ctx)
	if err != nil {
		return "", s.requestError(err)
	}

	c.update(func(now *Snapshot) {
		if now.client == s.client {
			now.ServerVersion = version
		}
	})

	return version, nil
}

// HasClient reports whether the credential and the endpoint are usable.
func (s Snapshot) HasClient() bool { return s.client != nil }

func (s Snapshot) requestError(err error) error {
	return fmt.Errorf("the API server at %s: %w", s.Endpoint, apiclient.Explain(err))
}

const (
	maxQueuedEvents  = 64
	maxMessageLength = 1000
)

// Event is a Kubernetes Event about the Node.
type Event struct {
	Warning         bool
	Reason, Message string

	time time.Time
}

// Announce queues an Event, and never blocks. While the API server is unreachable, the newest
// Events are kept in memory. The reason is one word in CamelCase.
func (c *Cluster) Announce(warning bool, reason, message string) {
	message = c.publicText(message)

	c.update(func(s *Snapshot) {
		// The time is part of the Event's name, so it must be unique.
		now := time.Now()
		if n := len(s.Events); n > 0 && !now.After(s.Events[n-1].time) {
			now = s.Events[n-1].time.Add(time.Nanosecond)
		}

		s.Events = slices.Concat(s.Events[max(len(s.Events)+1-maxQueuedEvents, 0):], []*Event{{warning, reason, message, now}})
	})
}

// publicText masks and shortens a message for the cluster.
func (c *Cluster) publicText(message string) string {
	if c.Redact != nil {
		message = c.Redact(message)
	}

	if len(message) > maxMessageLength {
		message = message[:maxMessageLength] + "…"
	}

	return strings.ToValidUTF8(message, "")
}

// DropEvent removes an Event from the queue.
func (c *Cluster) DropEvent(e *Event) {
	c.update(func(s *Snapshot) {
		s.Events = slices.DeleteFunc(slices.Clone(s.Events), func(other *Event) bool { return other == e })
	})
}

// SendEvent uses the same name on each attempt, so that a retry creates no duplicate. The snapshot must have a client.
func (s Snapshot) SendEvent(ctx context.Context, e *Event) error {
	eventType := corev1.EventTypeNormal
	if e.Warning {
		eventType = corev1.EventTypeWarning
	}

	return apiclient.Do(ctx, s.client.rest.Post().Namespace(metav1.NamespaceDefault).Resource("events").Body(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", strings.TrimRight(s.Name[:min(len(s.Name), 230)], ".-"), e.time.UnixNano())},
		// The kubelet also uses the name as the UID, and `kubectl describe node` searches for that.
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: s.Name, UID: types.UID(s.Name)},
		Type:           eventType, Reason: e.Reason, Message: e.Message,
		FirstTimestamp: metav1.NewTime(e.time), LastTimestamp: metav1.NewTime(e.time), Count: 1,
		Source: corev1.EventSource{Component: manager, Host: s.Name},
	})).Error()
}
