package admin

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// manifests holds what every cluster is given. A file that is added there is applied too.
//
//go:embed manifests/*.yaml
var manifests embed.FS

type configMap struct{ Data map[string]string }

// Needs returns the objects that Keelson's nodes need. A cluster-info that is there stays as it is, unless
// endpoint is set. A new one names that, or else the fallback, or else the kubeconfig's server.
func (a *Admin) Needs(ctx context.Context, endpoint, fallback string) ([]Object, error) {
	var all []machineconfig.InlineManifest

	names, _ := fs.Glob(manifests, "manifests/*.yaml")
	for _, name := range names {
		text, _ := manifests.ReadFile(name)
		all = append(all, machineconfig.InlineManifest{Name: "keelson", Contents: string(text)})
	}

	objects, err := Parse(all...)
	if err != nil {
		return nil, err
	}

	var published configMap
	if err := a.find(ctx, bootstrap.InfoPath, &published); err != nil {
		return nil, fmt.Errorf("read cluster-info: %w; use an administrator's kubeconfig", err)
	}

	kubeconfig := published.Data[bootstrap.InfoKey]
	if kubeconfig == "" || endpoint != "" {
		if kubeconfig, err = a.describe(ctx, cmp.Or(endpoint, fallback)); err != nil {
			return nil, err
		}
	}

	return append(objects, Object{Source: `manifest "keelson"`, Unstructured: &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": map[string]any{"namespace": "kube-public", "name": "cluster-info"},
		"data":     map[string]any{bootstrap.InfoKey: kubeconfig},
	}}}), nil
}

// describe makes the text of cluster-info.
func (a *Admin) describe(ctx context.Context, given string) (string, error) {
	endpoint, err := bootstrap.ParseEndpoint(cmp.Or(given, a.config.Host))
	if err != nil || given == "" && isLocal(endpoint) {
		return "", fmt.Errorf("other hosts could not join through %s; say where they reach the API server with --endpoint HOST:PORT", cmp.Or(given, a.config.Host))
	}

	// The cluster's own word comes first: the kubeconfig may lead through a proxy with another CA.
	var root configMap
	if err := a.find(ctx, "/api/v1/namespaces/kube-public/configmaps/kube-root-ca.crt", &root); err != nil {
		return "", fmt.Errorf("read the cluster's CA: %w; use an administrator's kubeconfig", err)
	}

	if err := rest.LoadTLSFiles(a.config); err != nil {
		return "", fmt.Errorf("read the kubeconfig's CA: %w", err)
	}

	ca := bootstrap.ParseAuthorities(cmp.Or(root.Data["ca.crt"], string(a.config.CAData)))
	if len(ca) == 0 {
		return "", errors.New("neither the cluster nor the kubeconfig tells the CA; use a kubeconfig that has certificate-authority-data")
	}

	return bootstrap.Info{Endpoint: endpoint, CA: ca}.Kubeconfig(), nil
}

func isLocal(endpoint string) bool {
	u, _ := url.Parse(endpoint) // it has been parsed before
	address, _ := netip.ParseAddr(u.Hostname())

	return u.Hostname() == "localhost" || address.IsLoopback() || address.IsUnspecified()
}
