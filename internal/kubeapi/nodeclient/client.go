package nodeclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/keelson-project/keelson/internal/base/version"
	"github.com/keelson-project/keelson/internal/kubeapi/apiclient"
)

const (
	// manager is the agent's name in managed fields, in Events and as a user agent.
	manager = "keelson"

	dialTimeout = 5 * time.Second
	// A connection is pinged after it has been idle for this long, and closed if the reply takes as long again.
	pingInterval = 10 * time.Second
)

// client talks to one endpoint with one credential.
type client struct {
	rest, generic *rest.RESTClient
	connections   *connrotation.Dialer
	expires       time.Time
}

// dialTCP enables TCP keepalives, because a proxy without HTTP/2 does not answer pings.
func dialTCP(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * pingInterval, Interval: pingInterval / 2, Count: 2}}

	return dialer.DialContext(ctx, network, address)
}

// clientConfig is everything that a client is built from.
type clientConfig struct{ name, endpoint, ca, certificate string }

// newClient checks the certificate. It does not connect yet.
func newClient(from clientConfig, dial connrotation.DialFunc) (*client, error) {
	pair, err := tls.X509KeyPair([]byte(from.certificate), []byte(from.certificate))

	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", apiclient.ErrNoCredential, err)
	case pair.Leaf.Subject.CommonName != "system:node:"+from.name:
		return nil, fmt.Errorf("%w for the name %s yet", apiclient.ErrNoCredential, from.name)
	case !time.Now().Before(pair.Leaf.NotAfter):
		return nil, fmt.Errorf("%w: the last expired on %s", apiclient.ErrNoCredential, pair.Leaf.NotAfter.Format(time.DateTime))
	}

	tlsConfig := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	tlsConfig.RootCAs.AppendCertsFromPEM([]byte(from.ca))

	c := &client{connections: connrotation.NewDialer(dial), expires: pair.Leaf.NotAfter}

	// client-go's own transports are shared by the whole process, and read their ping settings from its environment.
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: c.connections.DialContext,
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: pingInterval, ResponseHeaderTimeout: apiclient.RequestTimeout,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: pingInterval, PingTimeout: pingInterval},
		IdleConnTimeout: apiclient.RequestTimeout, // closes a connection that a late request opens on a replaced client
	}

	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Node{}, &corev1.NodeList{}, &corev1.Pod{}, &corev1.PodList{}, &corev1.Event{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)

	config := &rest.Config{
		Host: from.endpoint, APIPath: "/api", Transport: transport, UserAgent: manager + "/" + version.String(),
		QPS: 20, Burst: 50, WarningHandler: rest.NoWarnings{},
		ContentConfig: rest.ContentConfig{
			GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
			ContentType: runtime.ContentTypeJSON, AcceptContentTypes: runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON,
		},
	}

	if c.rest, err = rest.RESTClientFor(config); err == nil {
		c.generic, err = rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	}

	return c, err
}

func (c *client) listWatch(resource, selector, version string) *apiclient.ListWatch {
	return &apiclient.ListWatch{Get: func() *rest.Request { return c.rest.Get().Resource(resource) }, Selector: selector, Version: version}
}

func (c *client) serverVersion(ctx context.Context) (string, error) {
	var info apiversion.Info

	err := apiclient.Decode(apiclient.Do(ctx, c.rest.Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON)), &info)

	return strings.TrimPrefix(info.GitVersion, "v"), err
}

func (c *client) node(ctx context.Context, name string) (*corev1.Node, error) {
	var node corev1.Node

	return &node, apiclient.Do(ctx, c.rest.Get().Resource("nodes").Name(name)).Into(&node)
}

// MergePatch is a JSON merge patch for a Node. A nil value in a map removes its key.
type MergePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
	} `json:"spec,omitzero"`
}

// PatchNode reads the Node, and writes the patch that decide returns for it, unless that is nil. If
// the Node has changed in between, it starts over. The snapshot must have a client.
func (s Snapshot) PatchNode(ctx context.Context, decide func(*corev1.Node) *MergePatch) error {
	const maxAttempts = 8

	for attempt := 1; ; attempt++ {
		node, err := s.client.node(ctx, s.Name)
		if err != nil {
			return err
		}

		patch := decide(node)
		if patch == nil {
			return nil
		}

		patch.Metadata.ResourceVersion = node.ResourceVersion
		body, _ := json.Marshal(patch) // cannot fail: it has only strings and a bool

		err = apiclient.Do(ctx, s.client.rest.Patch(types.MergePatchType).Resource("nodes").Name(s.Name).Param("fieldManager", manager).Body(body)).Error()
		if !apierrors.IsConflict(err) || attempt == maxAttempts {
			return err
		}
	}
}
