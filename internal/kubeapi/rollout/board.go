package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// RecordsPath is where the API server has the rollouts and the nodes' cards.
const RecordsPath = "/api/v1/namespaces/keelson-system/configmaps"

// Client reads and writes the records.
type Client struct{ REST rest.Interface }

// configMap spares the binaries the typed client.
type configMap struct {
	metav1.TypeMeta

	Metadata metav1.ObjectMeta `json:"metadata"`
	Data     map[string]string `json:"data"`
}

func recordName(kind, name string) string {
	const longest = 200

	if len(name) > longest {
		name = strings.TrimRight(name[:longest], ".-") + "-" + Digest(name)
	}

	return kind + "." + name
}

// NodeRecordName is that of a node's ConfigMap.
func NodeRecordName(node string) string { return recordName("node", node) }

// call makes a request once, with a body if one is given, and decodes the answer.
func call(ctx context.Context, request *rest.Request, body, into any) error {
	ctx, cancel := context.WithTimeout(klog.NewContext(ctx, klog.Logger{}), 20*time.Second)
	defer cancel()

	if body != nil {
		request.Body([]byte(text(body)))
	}

	result := request.MaxRetries(0).Do(ctx)
	if err := result.Error(); err != nil || into == nil {
		return err
	}

	data, _ := result.Raw()

	return json.Unmarshal(data, into)
}

// put creates a record that has no version, and otherwise replaces that very version.
func (b Client) put(ctx context.Context, m *configMap) error {
	request := b.REST.Put().AbsPath(RecordsPath, m.Metadata.Name)
	if m.Metadata.ResourceVersion == "" {
		request = b.REST.Post().AbsPath(RecordsPath)
	}

	m.APIVersion, m.Kind, m.Metadata.ManagedFields = "v1", "ConfigMap", nil

	return call(ctx, request, m, m)
}

// Lost reports whether someone else has written first.
func Lost(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// Patch reads a NodePatch from storage, never from a cache.
func (b Client) Patch(ctx context.Context, name string) (Patch, error) {
	var found json.RawMessage

	err := call(ctx, b.REST.Get().AbsPath(PatchesPath, name), nil, &found)
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(status) {
		return Deleted(name), nil
	}

	return ParsePatch(found), err
}

// Update has edit change a rollout, and writes it unless someone else has in between. Then it starts
// over, up to so many tries. It returns the record as it was left.
func (b Client) Update(ctx context.Context, patch string, tries int, edit func(*Rollout) error) (r Rollout, err error) {
	for try := 1; ; try++ {
		if r, err = b.updateOnce(ctx, patch, edit); !Lost(err) || try >= tries {
			return r, err
		}

		select {
		case <-time.After(rand.N(time.Duration(try) * 10 * time.Millisecond)):
		case <-ctx.Done():
			return r, ctx.Err()
		}
	}
}

// get gives an empty record for one that is not there.
func (b Client) get(ctx context.Context, name string) (configMap, error) {
	m := configMap{Metadata: metav1.ObjectMeta{Name: name}}
	if err := call(ctx, b.REST.Get().AbsPath(RecordsPath, name), nil, &m); !apierrors.IsNotFound(err) {
		return m, err
	}

	return m, nil
}

// Rollout is zero for a patch that no node has begun on.
func (b Client) Rollout(ctx context.Context, patch string) (Rollout, error) {
	m, err := b.get(ctx, recordName("rollout", patch))

	return m.rollout(), err
}

func (b Client) updateOnce(ctx context.Context, patch string, edit func(*Rollout) error) (Rollout, error) {
	m, err := b.get(ctx, recordName("rollout", patch))
	if err != nil {
		return Rollout{}, err
	}

	r := m.rollout()
	before := text(r)

	if err := edit(&r); err != nil || text(r) == before {
		return r, err
	}

	m.Data = map[string]string{"rollout": text(r)}

	return r, b.put(ctx, &m)
}

func (m configMap) rollout() (r Rollout) {
	_ = json.Unmarshal([]byte(m.Data["rollout"]), &r)

	return r
}

// Post writes a node's card over the version that it names. The card goes when its Node does.
func (b Client) Post(ctx context.Context, c NodeRecord, nodeUID string) (NodeRecord, error) {
	m := configMap{Data: map[string]string{"report": text(c.Report), "failures": text(c.Failures)}, Metadata: metav1.ObjectMeta{
		Name: NodeRecordName(c.Report.Node), Labels: map[string]string{},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: c.Report.Node, UID: types.UID(nodeUID)}},
	}}

	if c.Version > 0 {
		m.Metadata.ResourceVersion = strconv.FormatUint(c.Version, 10)
	}

	for _, queue := range c.Queues {
		m.Metadata.Labels[queue] = ""
	}

	if err := b.put(ctx, &m); err != nil {
		return NodeRecord{}, err
	}

	return m.card(), nil
}

// Leave frees a node's slots, and marks its card as that of a node that has opted out.
func (b Client) Leave(ctx context.Context, node string) error {
	m, err := b.get(ctx, NodeRecordName(node))
	if err != nil || m.Metadata.ResourceVersion == "" {
		return err
	}

	for _, patch := range m.card().Report.Tasks {
		if _, err := b.Update(ctx, patch, 1, func(r *Rollout) error { r.Finish(node, Result{}); return nil }); err != nil {
			return err
		}
	}

	m.Metadata.Labels, m.Data = nil, map[string]string{"report": text(Report{Node: node, Off: true})}

	return b.put(ctx, &m)
}

// CallNext wakes one node that waits for a turn, if there is room, and reports whether there was one.
// Taking it off the queue is a compare-and-swap, so two callers wake two nodes.
func (b Client) CallNext(ctx context.Context, r Rollout, caller string) (bool, error) {
	const spare = 8

	if !r.HasRoom(time.Now()) {
		return false, nil
	}

	var (
		waiting   struct{ Items []configMap }
		contested bool
	)

	request := b.REST.Get().AbsPath(RecordsPath).Param("labelSelector", queueLabel(r.Patch)).Param("limit", strconv.Itoa(len(r.Slots)+spare))
	if err := call(ctx, request, nil, &waiting); err != nil {
		return false, err
	}

	for _, i := range rand.Perm(len(waiting.Items)) {
		if m := waiting.Items[i]; !r.Holds(m.card().Report.Node) && m.card().Report.Node != caller {
			delete(m.Metadata.Labels, queueLabel(r.Patch))

			if err := b.put(ctx, &m); !Lost(err) && !apierrors.IsNotFound(err) {
				return err == nil, err
			}

			contested = true
		}
	}

	return contested, nil
}

// Announce records a halt as an Event on the NodePatch. The rollout has it too, so a lost one is no matter.
func (b Client) Announce(ctx context.Context, p Patch, halt Halt) {
	now := metav1.Now()

	_ = call(ctx, b.REST.Post().AbsPath("/api/v1/namespaces/default/events"), map[string]any{
		"apiVersion": "v1", "kind": "Event", "type": "Warning", "reason": "RolloutHalted", "count": 1, "firstTimestamp": now, "lastTimestamp": now,
		"metadata":       metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", recordName("nodepatch", p.Name), now.UnixNano())},
		"involvedObject": map[string]string{"apiVersion": "keelson.dev/v1alpha1", "kind": "NodePatch", "name": p.Name, "uid": p.UID},
		"source":         map[string]string{"component": "keelson", "host": halt.Node},
		"message":        halt.Node + ": " + halt.Reason,
	}, nil)
}
