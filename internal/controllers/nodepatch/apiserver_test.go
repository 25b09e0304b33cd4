package nodepatch_test

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/siderolabs/gen/ensure"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/base/clock"
)

// The paths are spelled out because nodes of different releases must agree on them.
const (
	patchesPath    = "/apis/keelson.dev/v1alpha1/nodepatches"
	configMapsPath = "/api/v1/namespaces/keelson-system/configmaps"
	eventsPath     = "/api/v1/namespaces/default/events"
)

type object = unstructured.Unstructured

// apiServer is an in-memory API server with resource versions, conflicts and watches. Requests take
// a random time, so that concurrent agents conflict.
type apiServer struct {
	mutex   sync.Mutex
	objects map[string]*object // by path
	history []watchEvent       // its length is the current resource version
	changed chan struct{}

	requests  []request
	conflicts int
	// inject, if set, chooses a fault for each request. It runs under the mutex.
	inject func(request) fault
	// recordLag delays each watch event of a ConfigMap. Set it before an agent starts.
	recordLag time.Duration
}

type watchEvent struct {
	path   string
	Type   watch.EventType `json:"type"`
	Object *object         `json:"object"`
}

// request is a logged request. Its name is the last element of the path, or the name of a created object.
type request struct{ user, method, name, body string }

type fault int

const (
	noFault      fault = iota
	dropRequest        // the server never sees the request
	dropResponse       // the server executes the request, but the client gets an error
	forbid
)

func (s *apiServer) locked(do func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	do()
}

// store writes an object, or deletes it if o is nil.
func (s *apiServer) store(key string, o *object) {
	event := watchEvent{key, watch.Modified, o}
	if o == nil {
		event.Type, event.Object = watch.Deleted, s.objects[key].DeepCopy()
		delete(s.objects, key)
	} else {
		s.objects[key] = o
	}

	event.Object.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
	s.history = append(s.history, event)
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *apiServer) client(user string) func() rest.Interface {
	client := ensure.Value(rest.UnversionedRESTClientFor(dynamic.ConfigFor(&rest.Config{Host: "http://api.test", Transport: transport{s, user}, QPS: -1})))

	return func() rest.Interface { return client }
}

type transport struct {
	*apiServer

	user string
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	body := &object{}
	logged := request{user: t.user, method: r.Method, name: path.Base(r.URL.Path)}

	if r.Body != nil {
		logged.body = string(ensure.Value(io.ReadAll(r.Body)))
		ensure.NoError(json.Unmarshal([]byte(logged.body), &body.Object))
	}

	if r.Method == http.MethodPost {
		logged.name = body.GetName()
	} else if r.URL.Query().Has("watch") {
		logged.method = "WATCH"
	}

	time.Sleep(rand.N(5 * time.Millisecond))

	t.mutex.Lock()
	defer t.mutex.Unlock()

	if err := r.Context().Err(); err != nil {
		return nil, err
	}

	injected := noFault
	if t.requests = append(t.requests, logged); t.inject != nil {
		injected = t.inject(logged)
	}

	switch {
	case injected == forbid:
		return respond(apierrors.NewForbidden(schema.GroupResource{}, logged.name, errors.New("no rights"))), nil
	case injected == dropResponse:
		t.execute(r, body)

		fallthrough
	case injected == dropRequest:
		return nil, errors.New("the network is down")
	case logged.method == "WATCH":
		response, events := respond(nil), (*io.PipeWriter)(nil)
		response.Body, events = io.Pipe()

		go t.watch(r, events)

		return response, nil
	default:
		return respond(t.execute(r, body)), nil
	}
}

func respond(result any) *http.Response {
	code := http.StatusOK

	if err, ok := result.(*apierrors.StatusError); ok {
		status := err.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		code, result = int(status.Code), status
	}

	body := strings.NewReader(string(ensure.Value(json.Marshal(result))))

	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(body)}
}

func (s *apiServer) execute(r *http.Request, body *object) any {
	key := r.URL.Path
	if r.Method == http.MethodPost {
		key += "/" + body.GetName()
	}

	switch current := s.objects[key]; {
	case key == patchesPath || key == configMapsPath:
		return s.list(r)
	case r.Method == http.MethodPost && current != nil:
		s.conflicts++

		return apierrors.NewAlreadyExists(schema.GroupResource{}, key)
	case r.Method != http.MethodPost && current == nil:
		return apierrors.NewNotFound(schema.GroupResource{}, key)
	case r.Method == http.MethodGet:
		return current
	case r.Method == http.MethodPut && body.GetResourceVersion() != current.GetResourceVersion():
		s.conflicts++

		return apierrors.NewConflict(schema.GroupResource{}, key, errors.New("it has changed"))
	case r.Method == http.MethodPatch:
		merged := current.DeepCopy()
		maps.Copy(merged.Object["data"].(map[string]any), body.Object["data"].(map[string]any))
		body = merged
	}

	s.store(key, body)

	return body
}

func selects(r *http.Request, key string, o *object) bool {
	field := r.URL.Query().Get("fieldSelector")

	return path.Dir(key) == r.URL.Path && (field == "" || field == "metadata.name="+o.GetName()) &&
		ensure.Value(labels.Parse(r.URL.Query().Get("labelSelector"))).Matches(labels.Set(o.GetLabels()))
}

func (s *apiServer) list(r *http.Request) any {
	items := []*object{}
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))

	for _, key := range slices.Sorted(maps.Keys(s.objects)) {
		if selects(r, key, s.objects[key]) && (limit == 0 || len(items) < limit) {
			items = append(items, s.objects[key])
		}
	}

	return map[string]any{"apiVersion": "v1", "kind": "List", "items": items, "metadata": map[string]string{"resourceVersion": strconv.Itoa(len(s.history))}}
}

func (s *apiServer) watch(r *http.Request, out *io.PipeWriter) {
	defer func() { _ = out.Close() }()

	sent := ensure.Value(strconv.Atoi(r.URL.Query().Get("resourceVersion")))
	timeout := time.After(ensure.Value(time.ParseDuration(r.URL.Query().Get("timeoutSeconds") + "s")))

	for {
		var (
			events  []watchEvent
			changed chan struct{}
		)

		s.locked(func() { events, changed, sent = s.history[sent:], s.changed, len(s.history) })

		for _, event := range events {
			if selects(r, event.path, event.Object) {
				if r.URL.Path == configMapsPath {
					clock.Sleep(r.Context(), s.recordLag)
				}

				_ = json.NewEncoder(out).Encode(event)
			}
		}

		select {
		case <-changed:
		case <-timeout:
			return
		case <-r.Context().Done():
			return
		}
	}
}
