package node

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/siderolabs/gen/ensure"
	"google.golang.org/grpc/test/bufconn"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
)

// server is an in-memory API server with one Node named "a". Unlike a real one, it works with fake
// time and can inject faults.
type server struct {
	ca       string
	listener *bufconn.Listener

	mutex    sync.Mutex
	node     corev1.Node
	pods     map[string]corev1.Pod
	events   []corev1.Event
	history  []watchEvent // the resource version is its length
	changed  chan struct{}
	requests []string
	down     bool
	conns    map[net.Conn]bool
	// nodeDeleted leaves the Node out of lists.
	nodeDeleted bool
	// fault may fail a request. It runs under the mutex.
	fault func(request, body string) *apierrors.StatusError
}

type watchEvent struct {
	resource string
	Type     watch.EventType `json:"type"`
	Object   json.RawMessage `json:"object"`
}

func newServer(t *testing.T) *server {
	key := ensure.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: []string{"api.test"}, NotAfter: time.Now().AddDate(9, 0, 0)}
	der := ensure.Value(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))

	s := &server{
		ca: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), listener: bufconn.Listen(1 << 20),
		pods: map[string]corev1.Pod{}, changed: make(chan struct{}), conns: map[net.Conn]bool{},
		node: corev1.Node{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
			ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "uid-a", Labels: map[string]string{}, Annotations: map[string]string{}},
		},
	}
	s.record("nodes", watch.Added, &s.node)

	web := &http.Server{Handler: s, ErrorLog: log.New(io.Discard, "", 0), ConnState: s.track, TLSConfig: &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
	}}

	go func() { _ = web.ServeTLS(s.listener, "", "") }()

	t.Cleanup(func() { _ = web.Close() })

	return s
}

func (s *server) with(act func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	act()
}

func (s *server) track(conn net.Conn, state http.ConnState) {
	s.with(func() {
		if s.conns[conn] = true; state == http.StateClosed {
			delete(s.conns, conn)
		}
	})
}

func (s *server) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	var down bool
	if s.with(func() { s.requests, down = append(s.requests, "dial"), s.down }); down {
		return nil, errors.New("connection refused")
	}

	return s.listener.DialContext(ctx)
}

func (s *server) record(resource string, how watch.EventType, object metav1.Object) {
	object.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
	s.send(resource, how, object)
}

func (s *server) send(resource string, how watch.EventType, object any) {
	s.history = append(s.history, watchEvent{resource, how, ensure.Value(json.Marshal(object))})
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *server) putPod(name string, edit func(*corev1.Pod)) {
	pod := corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name)}}
	if edit != nil {
		edit(&pod)
	}

	s.record("pods", watch.Modified, &pod)
	s.pods[name] = pod
}

func (s *server) deletePod(name string) {
	s.record("pods", watch.Deleted, new(s.pods[name]))
	delete(s.pods, name)
}

func statusOf(err *apierrors.StatusError) metav1.Status {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"

	return status
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	path := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/api/v1"), "/")
	request := r.Method + " " + path

	if r.URL.Query().Has("watch") {
		request = "WATCH " + path
	}

	var (
		answer []byte
		fault  *apierrors.StatusError
	)

	s.with(func() {
		if s.requests = append(s.requests, request); s.fault != nil {
			fault = s.fault(request+"?"+r.URL.RawQuery, string(body))
		}

		if fault == nil {
			result := s.answer(request, r.URL.Query().Get("fieldSelector"), body)
			fault, _ = result.(*apierrors.StatusError)
			answer = ensure.Value(json.Marshal(result))
		}
	})

	switch w.Header().Set("Content-Type", "application/json"); {
	case fault != nil:
		w.WriteHeader(int(fault.Status().Code))
		_ = json.NewEncoder(w).Encode(statusOf(fault))
	case r.URL.Query().Has("watch"):
		s.watch(w, r, path)
	default:
		_, _ = w.Write(answer)
	}
}

func (s *server) answer(request, selector string, body []byte) any {
	listed, ours := metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.history))}, strings.HasSuffix(selector, "=a")

	switch {
	case request == "GET version":
		return map[string]string{"gitVersion": "v1.34.3"}
	case request == "GET nodes" && ours && !s.nodeDeleted:
		return corev1.NodeList{ListMeta: listed, Items: []corev1.Node{s.node}}
	case request == "GET pods" && ours:
		list := corev1.PodList{ListMeta: listed}
		for _, pod := range s.pods {
			list.Items = append(list.Items, pod)
		}

		return list
	case request == "GET nodes/a":
		return s.node
	case request == "PATCH nodes/a":
		return s.patch(body)
	case request == "PATCH nodes/a/status":
		patched := ensure.Value(strategicpatch.StrategicMergePatch(ensure.Value(json.Marshal(s.node)), body, s.node))
		s.node.Status = corev1.NodeStatus{}
		ensure.NoError(json.Unmarshal(patched, &s.node))
		s.record("nodes", watch.Modified, &s.node)
	case request == "POST namespaces/default/events":
		s.events = append(s.events, corev1.Event{})
		ensure.NoError(json.Unmarshal(body, &s.events[len(s.events)-1]))
	case strings.HasSuffix(request, "/eviction"):
		s.deletePod(strings.Split(request, "/")[3])
	}

	return map[string]any{"metadata": listed}
}

func (s *server) patch(body []byte) any {
	var p nodeclient.MergePatch

	if ensure.NoError(json.Unmarshal(body, &p)); p.Metadata.ResourceVersion != "" && p.Metadata.ResourceVersion != s.node.ResourceVersion {
		return apierrors.NewConflict(corev1.Resource("nodes"), "a", errors.New("it has changed"))
	}

	merge := func(into map[string]string, changes map[string]*string) {
		for key, value := range changes {
			if delete(into, key); value != nil {
				into[key] = *value
			}
		}
	}
	merge(s.node.Labels, p.Metadata.Labels)
	merge(s.node.Annotations, p.Metadata.Annotations)

	if p.Spec.Unschedulable != nil {
		s.node.Spec.Unschedulable = *p.Spec.Unschedulable
	}

	s.record("nodes", watch.Modified, &s.node)

	return s.node
}

func (s *server) watch(w http.ResponseWriter, r *http.Request, resource string) {
	seen := ensure.Value(strconv.Atoi(r.URL.Query().Get("resourceVersion")))
	timeout := time.After(ensure.Value(time.ParseDuration(r.URL.Query().Get("timeoutSeconds") + "s")))

	for {
		var (
			events  []watchEvent
			changed chan struct{}
		)

		s.with(func() { events, changed, seen = slices.Clone(s.history[seen:]), s.changed, len(s.history) })

		for _, event := range events {
			if event.resource == resource {
				_ = json.NewEncoder(w).Encode(event)
			}
		}

		_ = http.NewResponseController(w).Flush()

		select {
		case <-changed:
		case <-timeout:
			return
		case <-r.Context().Done():
			return
		}
	}
}
