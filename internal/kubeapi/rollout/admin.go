package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Node is a Node as `kubectl get nodes` shows it.
type Node struct {
	Name, Status, Kubelet string
	Labels                map[string]string
}

// Records is everything that the cluster stores about the fleet.
type Records struct {
	Patches     Patches
	Nodes       []Node
	NodeRecords map[string]NodeRecord
	Rollouts    map[string]Rollout
}

// page is one response to a request for a list or a table.
type page struct {
	metav1.Table

	Items []json.RawMessage
}

func (c Client) list(ctx context.Context, path, accept string, each func(page)) error {
	for next := ""; ; {
		var p page
		if err := c.do(ctx, http.MethodGet, path, nil, &p, func(r *rest.Request) { r.SetHeader("Accept", accept).Param("limit", "1000").Param("continue", next) }); err != nil {
			return err
		}

		each(p)

		if next = p.Continue; next == "" {
			return nil
		}
	}
}

// Read needs an administrator's rights.
func (c Client) Read(ctx context.Context) (Records, error) {
	r := Records{Patches: Patches{}}

	if err := c.list(ctx, patchesPath, runtime.ContentTypeJSON, r.addPatches); apierrors.IsNotFound(err) {
		return r, errors.New("the NodePatch resource is not installed in the cluster; run `keelson cluster prepare`")
	} else if err != nil {
		return r, fmt.Errorf("list the NodePatches: %w", err)
	}

	if err := c.readConfigMaps(ctx, &r); err != nil {
		return r, err
	}

	// A table is much smaller than the Nodes themselves.
	if err := c.list(ctx, "/api/v1/nodes", "application/json;as=Table;g=meta.k8s.io;v=v1", r.addNodes); err != nil {
		return r, fmt.Errorf("list the Nodes: %w", err)
	}

	return r, nil
}

func (c Client) readConfigMaps(ctx context.Context, r *Records) error {
	r.NodeRecords, r.Rollouts = map[string]NodeRecord{}, map[string]Rollout{}

	if err := c.list(ctx, configMapsPath, runtime.ContentTypeJSON, r.addConfigMaps); err != nil {
		return fmt.Errorf("list the nodes' reports: %w", err)
	}

	return nil
}

func (r *Records) addPatches(p page) {
	for _, item := range p.Items {
		patch := ParsePatch(item)
		r.Patches[patch.Name] = patch
	}
}

func (r *Records) addConfigMaps(p page) {
	for _, item := range p.Items {
		m := fromJSON[configMap](item)

		if record := m.nodeRecord(); m.Metadata.Name == objectName("node", record.Report.Node) && !record.Report.OptedOut {
			r.NodeRecords[record.Report.Node] = record
		} else if rollout := m.rollout(); m.Metadata.Name == objectName("rollout", rollout.Patch) {
			r.Rollouts[rollout.Patch] = rollout
		}
	}
}

func (r *Records) addNodes(p page) {
	for _, row := range p.Rows {
		object, cells := fromJSON[metav1.PartialObjectMetadata](row.Object.Raw), map[string]string{}
		for i := range min(len(p.ColumnDefinitions), len(row.Cells)) {
			cells[strings.ToLower(p.ColumnDefinitions[i].Name)] = fmt.Sprint(row.Cells[i])
		}

		r.Nodes = append(r.Nodes, Node{object.Name, cells["status"], strings.TrimPrefix(cells["version"], "v"), object.Labels})
	}
}

// Resume continues a halted rollout. The nodes on which it failed are skipped, unless retry is set.
func (c Client) Resume(ctx context.Context, name string, retry bool) error {
	const maxAttempts = 20

	var records Records
	if err := c.readConfigMaps(ctx, &records); err != nil {
		return err
	}

	if _, known := records.Rollouts[name]; !known {
		return fmt.Errorf("there is no rollout of a NodePatch %q; `keelson cluster status` lists them", name)
	}

	rollout, err := c.Update(ctx, name, maxAttempts, func(r *Rollout) error { r.Resume(time.Now()); return nil })
	if err != nil {
		return err
	}

	asMergePatch := func(r *rest.Request) { r.SetHeader("Content-Type", string(types.MergePatchType)) }

	for node, record := range records.NodeRecords {
		if _, failed := record.Failures[name]; failed && retry {
			delete(record.Failures, name)

			patch := map[string]map[string]string{"data": {"failures": toJSON(record.Failures)}}
			if err := c.do(ctx, http.MethodPatch, configMapsPath+"/"+objectName("node", node), patch, nil, asMergePatch); err != nil {
				return fmt.Errorf("clear the failure of %s: %w", node, err)
			}
		}
	}

	_, err = c.WakeNext(ctx, rollout, "")

	return err
}
