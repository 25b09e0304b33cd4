package membership

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/platform/configdir"
	"github.com/keelson-project/keelson/internal/workflow/membership/draft"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

const (
	// joinedMark starts a base config that another join may replace, until the node has a certificate.
	joinedMark   = "Written by `keelson join`."
	clusterPatch = "00-cluster.yaml"
	kubeletImage = "ghcr.io/siderolabs/kubelet"
)

// propose makes the files of a join. Patches that someone else has put in the directory stay.
func (j *joining) propose(ctx context.Context, cluster *bootstrap.Cluster, patches configdir.Files, again bool) (proposal, error) {
	settings, err := j.clusterSettings(ctx, cluster.API)
	if err != nil {
		return proposal{}, err
	}

	if again {
		patches = slices.DeleteFunc(patches, func(patch machineconfig.Layer) bool { return isJoinPatch(filepath.Base(patch.Name)) })
	}

	patches = patches.With(configdir.Edit{Name: j.patchPath(clusterPatch), Data: settings})
	for i, patch := range j.Patches {
		patches = patches.With(configdir.Edit{Name: j.patchPath(joinPatchName(i, len(j.Patches), patch.Name)), Data: patch.Data})
	}

	base := draft.Base(cluster.Endpoint, cluster.CA.PEM())
	base.Cluster.Token = j.Token.Reveal()
	p := proposal{base.YAML(joinedMark), patches}

	loaded, err := j.load(p)
	if _, lookErr := exec.LookPath("kubelet"); err == nil && lookErr != nil && loaded.Kubelet.Image == "" && loaded.Host.KubeletBinary == "" {
		base.Machine.Kubelet.Image, err = imageFor(cluster.Version)
		p.base = base.YAML(joinedMark)
	}

	return p, err
}

// joinPatchName keeps the patches in their order, after the cluster's and before any that has a word for a name.
func joinPatchName(index, count int, given string) string {
	name := fmt.Sprintf("%0*d-join", max(len(strconv.Itoa(count)), 2), index+1)
	if count > 99 {
		name = "01-" + name
	}

	if stem := strings.TrimSuffix(given, filepath.Ext(given)); regexp.MustCompile(`^[\w.-]{1,100}$`).MatchString(stem) {
		name += "-" + stem
	}

	return name + ".yaml"
}

func isJoinPatch(name string) bool {
	return regexp.MustCompile(`^(01-)?\d{2,}-join(-.+)?\.yaml$`).MatchString(name)
}

// imageFor drops what a distribution adds to the version, as in v1.34.3+k3s1 or v1.34.3-eks-1.
func imageFor(serverVersion string) (string, error) {
	tag := regexp.MustCompile(`^v\d+\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?`).FindString(serverVersion)
	if tag == "" {
		return "", fmt.Errorf("this host has no kubelet, and the server's version %.40q names no image; install one, or give -p 'machine: {kubelet: {image: IMAGE}}'", serverVersion)
	}

	return kubeletImage + ":" + tag, nil
}

// clusterSettings makes a patch of what the cluster tells its nodes.
func (j *joining) clusterSettings(ctx context.Context, api bootstrap.API) ([]byte, error) {
	var (
		network draft.Network
		text    string
	)

	if err := j.retry(ctx, func() (err error) {
		if network, err = networkOf(ctx, api); err == nil {
			text, err = configMapValue(ctx, api, "kubelet-config", "kubelet")
		}

		return err
	}); err != nil {
		return nil, err
	}

	if network.ServiceSubnets == nil && text == "" {
		j.warn("the cluster does not tell its service subnets, so the defaults are assumed; if it has others, set cluster.network in a patch")
	}

	patch, err := j.translate(text, network)
	if err != nil {
		return nil, fmt.Errorf("read kubelet-config in kube-system: %w; an administrator has to mend it", err)
	}

	return patch.YAML("The cluster's own settings, as `keelson join` found them. Later patches override them."), nil
}

func (j *joining) translate(text string, network draft.Network) (_ draft.Config, err error) {
	var (
		fields  draft.Fields
		unknown []string
	)

	if text != "" {
		if fields, unknown, err = draft.ReadFields(text); err != nil {
			return draft.Config{}, err
		}
	}

	patch, overruled, err := draft.ForCluster(fields, network)

	if len(unknown) > 0 {
		j.warn("left out of the cluster's kubelet settings, since no such field is known: " + strings.Join(unknown, ", "))
	}

	if len(overruled) > 0 {
		j.warn("left out of the cluster's kubelet settings, since Keelson fixes them: " + strings.Join(overruled, ", "))
	}

	return patch, err
}
