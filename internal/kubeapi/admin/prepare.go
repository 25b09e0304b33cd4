package admin

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/base/certs"
	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

// manifests holds the objects that every cluster needs. Every file in the directory is applied.
//
//go:embed manifests/*.yaml
var manifests embed.FS

// publicConfigMap returns the data of a ConfigMap in kube-public, or nil if it does not exist.
func (a *Admin) publicConfigMap(ctx context.Context, name string) (map[string]string, error) {
	var configMap struct{ Data map[string]string }

	if err := a.find(ctx, "/api/v1/namespaces/kube-public/configmaps/"+name, &configMap); err != nil {
		return nil, fmt.Errorf("read %s: %w; use an administrator's kubeconfig", name, err)
	}

	return configMap.Data, nil
}

// RequiredObjects returns the objects that Keelson's nodes need. An existing cluster-info is kept unless endpoint
// is set. A new one uses the first of endpoint, fallback and the kubeconfig's server that is set.
func (a *Admin) RequiredObjects(ctx context.Context, endpoint, fallback string) ([]Object, error) {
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

	published, err := a.publicConfigMap(ctx, "cluster-info")
	if err != nil {
		return nil, err
	}

	kubeconfig := published[bootstrap.InfoKey]
	if kubeconfig == "" || endpoint != "" {
		if kubeconfig, err = a.newClusterInfo(ctx, cmp.Or(endpoint, fallback)); err != nil {
			return nil, err
		}
	}

	return append(objects, Object{Source: `manifest "keelson"`, Unstructured: &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": map[string]any{"namespace": "kube-public", "name": "cluster-info"},
		"data":     map[string]any{bootstrap.InfoKey: kubeconfig},
	}}}), nil
}

// newClusterInfo returns the kubeconfig to publish in cluster-info.
func (a *Admin) newClusterInfo(ctx context.Context, given string) (string, error) {
	endpoint, err := bootstrap.ParseEndpoint(cmp.Or(given, a.config.Host))
	if err != nil || given == "" && isLocal(endpoint) {
		return "", fmt.Errorf("other hosts cannot join through %s; pass the API server's external address with --endpoint HOST:PORT", cmp.Or(given, a.config.Host))
	}

	// Prefer the CA that the cluster publishes: the kubeconfig may point at a proxy with a different one.
	root, err := a.publicConfigMap(ctx, "kube-root-ca.crt")
	if err != nil {
		return "", err
	}

	if err := rest.LoadTLSFiles(a.config); err != nil {
		return "", fmt.Errorf("read the kubeconfig's CA: %w", err)
	}

	ca := certs.Parse([]byte(cmp.Or(root["ca.crt"], string(a.config.CAData))))
	if len(ca) == 0 {
		return "", errors.New("neither the cluster nor the kubeconfig provides the CA; use a kubeconfig that has certificate-authority-data")
	}

	return bootstrap.Info{Endpoint: endpoint, CA: ca}.Kubeconfig(), nil
}

func isLocal(endpoint string) bool {
	u, _ := url.Parse(endpoint) // ParseEndpoint has validated it
	address, _ := netip.ParseAddr(u.Hostname())

	return u.Hostname() == "localhost" || address.IsLoopback() || address.IsUnspecified()
}

// CreateToken creates a bootstrap token, and returns the arguments of a join command. If expires is zero, the token never expires.
func (a *Admin) CreateToken(ctx context.Context, description string, expires time.Time) (bootstrap.JoinArgs, error) {
	published, err := a.publicConfigMap(ctx, "cluster-info")
	if err != nil {
		return bootstrap.JoinArgs{}, err
	} else if published == nil {
		return bootstrap.JoinArgs{}, errors.New("the cluster has no cluster-info, which hosts need to find its CA; run `keelson cluster prepare` first")
	}

	info, err := bootstrap.ParseInfo(published[bootstrap.InfoKey])
	if err != nil {
		return bootstrap.JoinArgs{}, err
	}

	token := bootstrap.NewToken()
	secret, _ := json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
		"metadata": map[string]any{"name": "bootstrap-token-" + token.ID}, "stringData": token.SecretData(description, expires),
	})

	if err := a.rest.Post().AbsPath("/api/v1/namespaces/kube-system/secrets").Body(secret).Do(ctx).Error(); err != nil {
		return bootstrap.JoinArgs{}, fmt.Errorf("create the token: %w; use an administrator's kubeconfig", err)
	}

	// The cluster's bootstrapsigner is off by default. If it is on, it writes the same signature, so a failure here is only a warning.
	signature, _ := json.Marshal(map[string]any{"data": map[string]string{token.SignatureKey(): token.Sign(published[bootstrap.InfoKey])}})

	if err := a.rest.Patch(types.MergePatchType).AbsPath(bootstrap.InfoPath).Body(signature).Do(ctx).Error(); err != nil {
		a.warn(fmt.Sprintf("the token will work only after the cluster's bootstrapsigner has signed cluster-info: %v", err))
	}

	return bootstrap.JoinArgs{Endpoint: info.Endpoint, Token: token, Pins: info.CA.Pins()}, nil
}
