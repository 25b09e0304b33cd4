package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// Node is a Node as `kubectl get nodes` shows it.
type Node struct {
	Name, Status, Kubelet string
	Labels                map[string]string
}

// Records is all that the cluster has on the fleet.
type Records struct {
	Patches     Patches
	Nodes       []Node
	NodeRecords map[string]NodeRecord
	Rollouts    map[string]Rollout
}

// pages reads a list in parts.
func pages[T any](ctx context.Context, request func() *rest.Request, each func(T)) error {
	for next := ""; ; {
		var (
			data json.RawMessage
			list struct{ Metadata metav1.ListMeta }
			page T
		)

		if err := call(ctx, request().Param("limit", "1000").Param("continue", next), nil, &data); err != nil {
			return err
		} else if err := errors.Join(json.Unmarshal(data, &list), json.Unmarshal(data, &page)); err != nil {
			return err
		}

		if each(page); list.Metadata.Continue == "" {
			return nil
		}

		next = list.Metadata.Continue
	}
}

// Read takes an administrator's rights.
func (b Client) Read(ctx context.Context) (Records, error) {
	r := Records{Patches: Patches{}}
	get := func(path string) func() *rest.Request {
		return func() *rest.Request { return b.REST.Get().AbsPath(path) }
	}

	err := pages(ctx, get(PatchesPath), func(page struct{ Items []json.RawMessage }) {
		for _, item := range page.Items {
			p := ParsePatch(item)
			r.Patches[p.Name] = p
		}
	})
	if apierrors.IsNotFound(err) {
		return r, errors.New("the cluster does not know NodePatches; run `keelson cluster prepare`")
	} else if err != nil {
		return r, fmt.Errorf("list the NodePatches: %w", err)
	}

	if err := b.readRecords(ctx, &r); err != nil {
		return r, err
	}

	// A table is a small part of the Nodes' size.
	table := func() *rest.Request {
		return get("/api/v1/nodes")().SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
	}

	if err := pages(ctx, table, r.addNodes); err != nil {
		return r, fmt.Errorf("list the Nodes: %w", err)
	}

	return r, nil
}

func (b Client) readRecords(ctx context.Context, r *Records) error {
	r.NodeRecords, r.Rollouts = map[string]NodeRecord{}, map[string]Rollout{}

	if err := pages(ctx, func() *rest.Request { return b.REST.Get().AbsPath(RecordsPath) }, func(page struct{ Items []configMap }) { r.addRecords(page.Items) }); err != nil {
		return fmt.Errorf("list the nodes' reports: %w", err)
	}

	return nil
}

func (r *Records) addRecords(items []configMap) {
	for _, m := range items {
		if card := m.card(); m.Metadata.Name == NodeRecordName(card.Report.Node) && !card.Report.Off {
			r.NodeRecords[card.Report.Node] = card
		} else if rollout := m.rollout(); m.Metadata.Name == recordName("rollout", rollout.Patch) {
			r.Rollouts[rollout.Patch] = rollout
		}
	}
}

func (r *Records) addNodes(table metav1.Table) {
	for _, row := range table.Rows {
		var object metav1.PartialObjectMetadata

		_ = json.Unmarshal(row.Object.Raw, &object)

		cell := func(name string) string {
			if i := slices.IndexFunc(table.ColumnDefinitions, func(c metav1.TableColumnDefinition) bool { return strings.EqualFold(c.Name, name) }); i >= 0 && i < len(row.Cells) {
				return fmt.Sprint(row.Cells[i])
			}

			return ""
		}

		r.Nodes = append(r.Nodes, Node{object.Name, cell("Status"), strings.TrimPrefix(cell("Version"), "v"), object.Labels})
	}
}

// Resume lets a halted rollout go on. The nodes that it has failed on stay as they are, unless retry is set.
func (b Client) Resume(ctx context.Context, name string, retry bool) error {
	const tries = 20

	var records Records
	if err := b.readRecords(ctx, &records); err != nil {
		return err
	}

	if _, known := records.Rollouts[name]; !known {
		return fmt.Errorf("there is no rollout of a NodePatch %q; `keelson cluster status` lists them", name)
	}

	rollout, err := b.Update(ctx, name, tries, func(r *Rollout) error { r.Resume(time.Now()); return nil })
	if err != nil {
		return err
	}

	for node, card := range records.NodeRecords {
		if _, failed := card.Failures[name]; failed && retry {
			delete(card.Failures, name)

			edit := map[string]map[string]string{"data": {"failures": text(card.Failures)}}
			if err := call(ctx, b.REST.Patch("application/merge-patch+json").AbsPath(RecordsPath, NodeRecordName(node)), edit, nil); err != nil {
				return fmt.Errorf("have %s try again: %w", node, err)
			}
		}
	}

	_, err = b.CallNext(ctx, rollout, "")

	return err
}
