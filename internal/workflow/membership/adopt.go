package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/plan"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/platform/systemd"
	"github.com/keelson-project/keelson/internal/workflow/apply"
	"github.com/keelson-project/keelson/internal/workflow/membership/draft"
	"github.com/keelson-project/keelson/pkg/kubelet"
	"github.com/keelson-project/keelson/pkg/machineconfig"
	"github.com/keelson-project/keelson/resources/config"
)

const (
	adoptedMark  = "Written by `keelson adopt`."
	adoptedPatch = "00-adopted.yaml"
)

// AdoptRequest asks to take over the kubelet of kubelet.service.
type AdoptRequest struct {
	Author string
	DryRun bool
}

// Adopted is how an adoption ended. It holds secrets.
type Adopted struct {
	Result

	Difference *apply.Difference
	// Files are those that a dry run would have written.
	Files []machineconfig.Layer
}

// adoption is one call of Adopt.
type adoption struct {
	*Member
	AdoptRequest
	Adopted

	progress Progress
	old      *running
	wasReady bool
	proposal proposal
}

// Adopt takes the kubelet over, or leaves the host as it was. Once it has its turn, ctx has no bearing on it.
func (m *Member) Adopt(ctx context.Context, request AdoptRequest, progress Progress) Adopted {
	a := &adoption{Member: m, AdoptRequest: request, progress: progress}

	if err := m.exclusively(ctx, a.run); err != nil {
		a.end(cmp.Or(a.Outcome, apply.Refused), err)
	}

	return a.Adopted
}

func (a *adoption) run(ctx context.Context) error {
	base, patches, err := a.found()

	switch last := a.Supervisor.Last(); {
	case err != nil:
		return err
	case base != nil && last != nil && last.Registers() && systemd.Masked():
		a.Outcome, a.Nodename = apply.Unchanged, last.Nodename()

		return nil
	case base != nil || last != nil:
		return errors.New("keelsond has a config on this host already; see `keelson status`, or set it aside with `keelson reset`")
	}

	a.progress("inspect", "reading "+systemd.Kubelet+" and its Node")

	if a.old, err = inspect(ctx); err != nil {
		return err
	}

	a.Nodename = a.old.Name
	a.warn(a.old.warnings...)

	if err := a.propose(ctx, patches); err != nil {
		return err
	}

	if err := a.check(ctx); err != nil || a.DryRun {
		return err
	}

	return a.takeOver(ctx)
}

// askCluster completes what is known of the kubelet, with its own credential.
func (a *adoption) askCluster(ctx context.Context) error {
	api := bootstrap.NewAPI(a.old.endpoint, a.old.ca, a.old.pair)
	defer api.Close()

	node, err := nodeNamed(ctx, api, a.old.Name)
	if err == nil {
		a.old.Network, err = networkOf(ctx, api)
	}

	if err != nil {
		return fmt.Errorf("%w; the kubelet has to be in touch with %s, for its successor to be judged", err, a.old.endpoint)
	} else if node == nil {
		return fmt.Errorf("the cluster has no Node %s; run `systemctl restart %s`, which registers it again", a.old.Name, systemd.Kubelet)
	}

	a.wasReady, a.old.Addresses = isReady(node), addressesOf(node)
	if len(a.old.Addresses) == 0 {
		return fmt.Errorf("the Node %s has no InternalIP; start its kubelet with --node-ip", a.old.Name)
	}

	return nil
}

// addressesOf takes the first of each family, as the kubelet does.
func addressesOf(node *corev1.Node) (addresses []netip.Addr) {
	for _, listed := range node.Status.Addresses {
		address, err := netip.ParseAddr(listed.Address)
		if err == nil && listed.Type == corev1.NodeInternalIP && !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Is4() == address.Is4() }) {
			addresses = append(addresses, address)
		}
	}

	return addresses
}

// propose makes the files. Patches that are in the directory already apply on top of them.
func (a *adoption) propose(ctx context.Context, patches configdir.Files) error {
	if err := checkStaticPods(a.old.Settings); err != nil {
		return err
	} else if err := a.askCluster(ctx); err != nil {
		return err
	}

	addresses, err := a.Host.Addresses(ctx, "")
	if err != nil {
		return err
	}

	patch, err := a.old.Patch(addresses)
	if err != nil {
		return err
	}

	files := []machineconfig.Layer{
		{Name: a.dir.Base(), Data: draft.Base(a.old.endpoint, a.old.ca.PEM()).YAML(adoptedMark)},
		{Name: a.patchPath(adoptedPatch), Data: patch.YAML("The settings of " + systemd.Kubelet + ", as `keelson adopt` found them. Later patches override them.")},
	}
	a.proposal = proposal{files[0].Data, patches.With(configdir.Edit{Name: files[1].Name, Data: files[1].Data})}

	if a.DryRun {
		a.Files = files
	}

	return nil
}

func checkStaticPods(s draft.Settings) error {
	effective, err := s.Effective()
	if err != nil || effective.StaticPodPath == "" {
		return err
	}

	dir := filepath.Clean(effective.StaticPodPath)

	for _, name := range []string{"kube-apiserver.yaml", "etcd.yaml"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s makes this a control plane, whose upgrades need kubeadm's own kubelet; adopt the workers, and leave this node to kubeadm", filepath.Join(dir, name))
		}
	}

	// The setting may also name a single file.
	info, err := os.Stat(dir)
	if pods, _ := filepath.Glob(filepath.Join(dir, "[^.]*")); dir != kubelet.ManifestsDir && err == nil && (len(pods) > 0 || !info.IsDir()) {
		return fmt.Errorf("the static pods in %s would be stopped; move them to %s, set staticPodPath to that, and restart %s", dir, kubelet.ManifestsDir, systemd.Kubelet)
	}

	return nil
}

// check finds all that can be found while the old kubelet still runs.
func (a *adoption) check(ctx context.Context) error {
	request := a.proposal.request(a.Author)
	request.DryRun, request.IfRevision = true, new(uint64)

	a.progress("check", "having the kubelet check the config")

	event, err := a.submit(ctx, request, func(string, string) {})
	if err != nil {
		return err
	} else if event.Outcome != apply.Planned {
		return fmt.Errorf("%s\nChange that in the kubelet's own settings and restart it, or override it with a file in %s; --dry-run shows the config", event.Message, a.patchPath(""))
	}

	a.warn(event.Warnings...)

	if err := a.compare(ctx); err != nil {
		return err
	}

	const noBoot = "keelsond is not a service that starts at boot, so the next boot would have no kubelet; run it by `systemctl enable --now keelson`"

	switch startsAtBoot, restarts := systemd.Own(ctx); {
	case !startsAtBoot && !a.DryRun:
		return errors.New(noBoot)
	case !startsAtBoot:
		a.warn(noBoot)
	case !restarts:
		a.warn("nothing restarts keelsond after a crash, and only keelsond restarts the kubelet; give its unit Restart=always")
	}

	if a.DryRun {
		a.Outcome = apply.Planned
	}

	return nil
}

// compare refuses all that costs more than a restart. The change loop would hold that against the pods, but it knows none yet.
func (a *adoption) compare(ctx context.Context) error {
	loaded, err := a.load(a.proposal)
	if err != nil {
		return err
	}

	if loaded.Host.KubeletBinary != a.old.Binary {
		return fmt.Errorf("a patch in %s names another kubelet than %s; apply that after the adoption", a.patchPath(""), a.old.Binary)
	}

	planned, err := a.planOn(ctx, loaded, config.Pin{Source: a.old.Binary, Binary: a.old.Binary, Version: a.old.Version})
	if err = cmp.Or(err, planned.Unmet.Err()); err != nil {
		return err
	}

	from, to, err := a.old.Beside(planned.Spec)
	if err != nil {
		return err
	}

	a.Difference = &apply.Difference{From: plan.Side{Config: loaded, Spec: from}, To: plan.Side{Config: loaded, Spec: to}}

	_, costs := kubelet.Diff(from, to)
	for _, cost := range costs {
		if cost.Code != "restart" && cost.Code != "taints" {
			return fmt.Errorf("with the patches in %s, the adoption %s; apply those afterwards", a.patchPath(""), cost.Message)
		}
	}

	return nil
}

func (a *adoption) submit(ctx context.Context, request apply.Request, progress Progress) (apply.Event, error) {
	events, err := a.Changes.Submit(ctx, request)
	if err != nil {
		return apply.Event{}, err
	}

	return follow(ctx, events, "", progress)
}
