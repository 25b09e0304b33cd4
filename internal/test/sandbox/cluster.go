package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-project/keelson/internal/test/sandbox/provision"
)

// Cluster is a control plane of etcd, kube-apiserver and
// kube-controller-manager. With no scheduler, a pod has to name its node.
type Cluster struct {
	Endpoint   string // the API server's URL, for hosts and for RESTConfig
	CA         []byte // PEM
	Token      string // a bootstrap token, whose client certificate requests are approved
	Kubeconfig string // the path of the administrator's kubeconfig, in every host too

	opts      ClusterOptions
	bins      provision.Binaries
	dir       string
	net       *netns
	pki       clusterPKI
	http      *http.Client
	core      *corev1client.CoreV1Client
	processes []*process
}

// StartCluster starts the sandbox's one cluster, and returns when nodes can
// join and pods can be created in the default namespace.
func (s *Sandbox) StartCluster(ctx context.Context) (*Cluster, error) {
	return s.StartClusterWith(ctx, ClusterOptions{})
}

// StartClusterWith is StartCluster for one that stands in for another tool's.
func (s *Sandbox) StartClusterWith(ctx context.Context, opts ClusterOptions) (*Cluster, error) {
	s.life.RLock()
	defer s.life.RUnlock()
	if s.closed {
		return nil, fmt.Errorf("start a cluster: %w", errClosed)
	}
	c := &Cluster{
		Endpoint:   "https://" + hubAddress + ":6443",
		Kubeconfig: filepath.Join(s.sharedDir(), "admin.conf"),
		bins:       s.bins, dir: filepath.Join(s.dir, "cluster"), net: s.hub, opts: opts,
	}
	if !s.cluster.CompareAndSwap(nil, c) {
		return nil, errors.New("start a cluster: the sandbox has one")
	}
	if err := c.start(ctx); err != nil {
		defer s.cluster.Store(nil)
		return nil, errors.Join(fmt.Errorf("start a cluster: %w", err), c.stop())
	}
	return c, nil
}

// RESTConfig returns a new config for the administrator, which connects from
// inside the sandbox's network.
func (c *Cluster) RESTConfig() *rest.Config {
	return &rest.Config{
		Host:            c.Endpoint,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.CA, CertData: c.pki.admin.certPEM, KeyData: c.pki.admin.keyPEM},
		Dial:            c.net.dial,
		Proxy:           func(*http.Request) (*url.URL, error) { return nil, nil }, // whatever HTTPS_PROXY says
		QPS:             -1,
	}
}

// Core returns the administrator's client for the core API group.
func (c *Cluster) Core() corev1client.CoreV1Interface { return c.core }

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.pki, err = newClusterPKI(c.opts); err != nil {
		return err
	}
	c.CA = c.pki.ca.certPEM
	if err := c.writeFiles(); err != nil {
		return err
	}
	if c.http, err = rest.HTTPClientFor(c.RESTConfig()); err != nil {
		return fmt.Errorf("create a client: %w", err)
	}
	if c.core, err = corev1client.NewForConfigAndClient(c.RESTConfig(), c.http); err != nil {
		return fmt.Errorf("create a client: %w", err)
	}
	for _, step := range []func(context.Context) error{c.startEtcd, c.StartAPIServer, c.allowBootstrap, c.startControllerManager} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) writeFiles() error {
	for name, id := range map[string]*identity{"ca": c.pki.ca, "server": c.pki.server, "admin": c.pki.admin, "tokens": c.pki.tokens} {
		path := filepath.Join(c.dir, name)
		if err := errors.Join(writeFile(path+".crt", id.certPEM, 0o644), writeFile(path+".key", id.keyPEM, 0o600)); err != nil {
			return err
		}
	}
	if err := writeFile(filepath.Join(c.dir, auditPolicyFile), []byte(auditPolicy), 0o644); err != nil {
		return err
	}
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: c.Endpoint, CertificateAuthorityData: c.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: c.pki.admin.certPEM, ClientKeyData: c.pki.admin.keyPEM}},
	}, c.Kubeconfig)
}

func (c *Cluster) stop() error {
	var errs []error
	for _, p := range slices.Backward(c.processes) {
		errs = append(errs, p.stop())
	}
	if c.http != nil {
		// An open socket would keep the network namespace alive.
		utilnet.CloseIdleConnectionsFor(c.http.Transport)
	}
	return errors.Join(append(errs, os.RemoveAll(c.dir))...)
}
