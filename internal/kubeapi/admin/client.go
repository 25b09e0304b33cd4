// Package admin applies objects to a cluster and creates bootstrap tokens, with an administrator's kubeconfig.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

// Admin is a cluster client. It uses unstructured objects only, to keep API types out of the binary.
type Admin struct {
	config *rest.Config
	rest   *rest.RESTClient
	warn   func(string)
	// served caches the discovered resources under the path of each API version.
	served map[string][]metav1.APIResource
}

// Connect loads a kubeconfig as kubectl does. Both names may be empty. Server warnings are passed to warn.
func Connect(ctx context.Context, kubeconfig, contextName string, warn func(string)) (*Admin, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil

	file, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w; check --kubeconfig", err)
	}

	config, err := clientcmd.NewNonInteractiveClientConfig(*file, contextName, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig with a cluster was found; pass an administrator's kubeconfig with --kubeconfig or KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w; check --kubeconfig and --context", err)
	}

	config = dynamic.ConfigFor(config)
	config.QPS, config.Timeout, config.UserAgent, config.WarningHandler = -1, 30*time.Second, "keelson", warner(warn)

	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}

	if err := client.Get().AbsPath("/api").MaxRetries(0).Do(ctx).Error(); err != nil {
		return nil, fmt.Errorf("connect to %s: %w; check the kubeconfig, and that the API server is up", config.Host, err)
	}

	return &Admin{config: config, rest: client, warn: warn, served: map[string][]metav1.APIResource{}}, nil
}

// Client returns a REST client for any path of the API server.
func (a *Admin) Client() rest.Interface { return a.rest }

type warner func(string)

func (w warner) HandleWarningHeader(_ int, _, text string) { w(text) }

// find leaves into unchanged if the object does not exist.
func (a *Admin) find(ctx context.Context, path string, into any) error {
	if err := apiclient.Decode(a.rest.Get().AbsPath(path).Do(ctx), into); !apierrors.IsNotFound(err) {
		return err
	}

	return nil
}

var errUnknownKind = errors.New("the cluster has no such kind")

// locate returns an object's API path, and sets or clears its namespace to match its kind. It discovers
// only the object's own API version, so that a broken aggregated API does not affect other objects.
func (a *Admin) locate(ctx context.Context, o Object) (string, error) {
	root := "/apis/" + o.GetAPIVersion()
	if !strings.Contains(o.GetAPIVersion(), "/") {
		root = "/api/" + o.GetAPIVersion()
	}

	servesKind := func(r metav1.APIResource) bool { return r.Kind == o.GetKind() && !strings.Contains(r.Name, "/") }

	if !slices.ContainsFunc(a.served[root], servesKind) {
		var list metav1.APIResourceList
		if err := apiclient.Decode(a.rest.Get().AbsPath(root).MaxRetries(0).Do(ctx), &list); err != nil && !apierrors.IsNotFound(err) {
			return "", fmt.Errorf("discover %s: %w; see `kubectl get apiservices`", o.GetAPIVersion(), err)
		}

		a.served[root] = list.APIResources
	}

	i := slices.IndexFunc(a.served[root], servesKind)
	if i < 0 {
		return "", fmt.Errorf("%w in %s; check the spelling, or add its CustomResourceDefinition", errUnknownKind, o.GetAPIVersion())
	}

	resource := a.served[root][i]
	if resource.Namespaced {
		o.SetNamespace(cmp.Or(o.GetNamespace(), metav1.NamespaceDefault))
		root = path.Join(root, "namespaces", o.GetNamespace())
	} else {
		o.SetNamespace("")
	}

	return path.Join(root, resource.Name, o.GetName()), nil
}
