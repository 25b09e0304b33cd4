package nodeclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"k8s.io/klog/v2"

	"github.com/keelson-project/keelson/internal/base/version"
)

const (
	// manager is the agent's name in managed fields, in Events and as a user agent.
	manager = "keelson"

	dialTimeout    = 5 * time.Second
	requestTimeout = 20 * time.Second
	// A connection is pinged after this much silence, and given up after as much again.
	silence = 10 * time.Second
)

// client talks to one endpoint with one credential.
type client struct {
	endpoint      string
	rest, generic *rest.RESTClient
	connections   *connrotation.Dialer
}

// dialTCP turns on TCP's own probes, for a proxy in between that speaks no HTTP/2.
func dialTCP(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * silence, Interval: silence / 2, Count: 2}}

	return dialer.DialContext(ctx, network, address)
}

func newClient(endpoint, ca string, certificate tls.Certificate, dial connrotation.DialFunc) (*client, error) {
	trust := &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	trust.RootCAs.AppendCertsFromPEM([]byte(ca))

	c := &client{endpoint: endpoint, connections: connrotation.NewDialer(dial)}

	// client-go's own transports are shared by the process, and take their pings from its environment.
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: c.connections.DialContext,
		TLSClientConfig: trust, TLSHandshakeTimeout: silence, ResponseHeaderTimeout: requestTimeout,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: silence, PingTimeout: silence},
		IdleConnTimeout: requestTimeout, // for one that a late request opens after close
	}

	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Node{}, &corev1.NodeList{}, &corev1.Pod{}, &corev1.PodList{}, &corev1.Event{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)

	config := &rest.Config{
		Host: endpoint, APIPath: "/api", Transport: transport, UserAgent: manager + "/" + version.String(),
		QPS: 20, Burst: 50, WarningHandler: rest.NoWarnings{},
		ContentConfig: rest.ContentConfig{
			GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
			ContentType: runtime.ContentTypeJSON, AcceptContentTypes: runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON,
		},
	}

	var err error

	if c.rest, err = rest.RESTClientFor(config); err == nil {
		c.generic, err = rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	}

	return c, err
}

func (c *client) getter(resource string) func() *rest.Request {
	return func() *rest.Request { return c.rest.Get().Resource(resource) }
}

// close also cuts the connections that are in use.
func (c *client) close() { c.connections.CloseAll() }

// bounded limits a request's time, and keeps client-go from writing to standard error.
func bounded(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(klog.NewContext(ctx, klog.Logger{}), limit)
}

// do makes a request once. Its caller retries, since it has to tell why it is waiting.
func do(ctx context.Context, request *rest.Request) rest.Result {
	ctx, cancel := bounded(ctx, requestTimeout)
	defer cancel()

	return request.MaxRetries(0).Do(ctx)
}

func (c *client) serverVersion(ctx context.Context) (string, error) {
	result := do(ctx, c.rest.Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON))
	if err := result.Error(); err != nil {
		return "", err
	}

	var info apiversion.Info

	body, _ := result.Raw()
	if err := json.Unmarshal(body, &info); err != nil {
		return "", fmt.Errorf("its answer is not that of an API server: %w", err)
	}

	return strings.TrimPrefix(info.GitVersion, "v"), nil
}

func (c *client) node(ctx context.Context, name string) (*corev1.Node, error) {
	var node corev1.Node

	return &node, do(ctx, c.rest.Get().Resource("nodes").Name(name)).Into(&node)
}

// plain drops what wraps the cause of a failed request, and adds the remedy if there is one.
func plain(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}

	if cause, ok := apierrors.StatusCause(err, "ClientWatchDecoding"); ok {
		return errors.New(strings.TrimPrefix(cause.Message, "unable to decode an event from the watch stream: "))
	}

	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); {
	case untrusted:
		return fmt.Errorf("%w; check cluster.ca and cluster.controlPlane.endpoint", err)
	case apierrors.IsUnauthorized(err):
		return errors.New("it refuses the kubelet's client certificate; check the clocks, and that this is the cluster that the node joined")
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("it does not answer")
	default:
		return err
	}
}

// refused reports whether the server has judged a write, so that it is no use to repeat it soon.
func refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}
