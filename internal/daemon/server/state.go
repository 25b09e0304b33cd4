package server

import (
	"cmp"
	"context"
	"net"
	"os"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/cosi-project/runtime/pkg/resource/protobuf"
	"github.com/cosi-project/runtime/pkg/state"
	cosiserver "github.com/cosi-project/runtime/pkg/state/protobuf/server"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/resources"
)

// stateService is the read-only part of COSI's State service. It validates requests, which COSI's handlers do not.
type stateService struct {
	cosiapi.UnimplementedStateServer

	state   state.CoreState
	secrets *redact.Redactor
	types   map[resource.Type]servedType

	// Encoding is the most expensive part of a call, so the watchers of one change share the result.
	mutex   sync.Mutex
	encoded map[cacheKey]func() (*protobuf.Resource, error)
}

type servedType struct {
	namespace string
	sensitive bool
	// builtin is set for Keelson's types. Other types are not redacted, since their secret fields are unknown.
	builtin bool
}

func newStateService(node Node, types []meta.ResourceWithRD) *stateService {
	s := &stateService{state: node.State, secrets: node.Secrets, types: map[resource.Type]servedType{}, encoded: map[cacheKey]func() (*protobuf.Resource, error){}}

	for _, t := range types {
		definition := t.ResourceDefinition()
		s.types[definition.Type] = servedType{
			namespace: definition.DefaultNamespace, sensitive: definition.Sensitivity == meta.Sensitive,
			builtin: slices.ContainsFunc(resources.All(), func(builtin meta.ResourceWithRD) bool { return builtin.ResourceDefinition().Type == definition.Type }),
		}
	}

	return s
}

func (s *stateService) Get(ctx context.Context, request *cosiapi.GetRequest) (*cosiapi.GetResponse, error) {
	v, err := s.view(callerOf(ctx), request.GetNamespace(), request.GetType())
	if err != nil {
		return nil, err
	}

	return cosiserver.NewState(v).Get(ctx, request)
}

func (s *stateService) List(request *cosiapi.ListRequest, stream cosiapi.State_ListServer) error {
	v, err := s.view(callerOf(stream.Context()), request.GetNamespace(), request.GetType())
	if err := cmp.Or(err, checkQuery(request.GetOptions())); err != nil {
		return err
	}

	return cosiserver.NewState(v).List(request, stream)
}

func (s *stateService) Watch(request *cosiapi.WatchRequest, stream cosiapi.State_WatchServer) error {
	v, err := s.view(callerOf(stream.Context()), request.GetNamespace(), request.GetType())
	if err := cmp.Or(err, checkQuery(request.GetOptions())); err != nil {
		return err
	}

	// COSI stops sending to a watcher that has fallen behind, but leaves its stream open.
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()

	v.cancelWatch = cancel

	if err := cosiserver.NewState(v).Watch(request, watchStream{stream, ctx}); err != nil || stream.Context().Err() != nil {
		return err
	}

	return status.Error(codes.Aborted, "the watch fell too far behind and missed events; restart it")
}

type watchStream struct {
	cosiapi.State_WatchServer

	ctx context.Context
}

func (w watchStream) Context() context.Context { return w.ctx }

// queryOptions is the options of a List or a Watch.
type queryOptions interface {
	GetLabelQuery() []*cosiapi.LabelQuery
	GetIdQuery() *cosiapi.IDQuery
}

func checkQuery(options queryOptions) error {
	const maxTerms = 64

	terms := len(options.GetLabelQuery())

	for _, query := range options.GetLabelQuery() {
		for _, term := range query.GetTerms() {
			// Every operator except IN, EXISTS and NOT_EXISTS reads the first value.
			if op := term.GetOp(); len(term.GetValue()) == 0 && op != cosiapi.LabelTerm_IN && !strings.HasSuffix(op.String(), "EXISTS") {
				return status.Errorf(codes.InvalidArgument, "the comparison %s of the label %.100q needs a value", op, term.GetKey())
			}

			terms += max(len(term.GetValue()), 1)
		}
	}

	if terms > maxTerms {
		return status.Errorf(codes.InvalidArgument, "a label query may have %d terms and values at most; use a broader query and filter the result", maxTerms)
	}

	if !isSmall(options.GetIdQuery().GetRegexp()) {
		return status.Error(codes.InvalidArgument, "the ID's regular expression is too large; use a simpler one and filter the result")
	}

	return nil
}

// isSmall estimates the compiled size: a short expression with counted repeats compiles to thousands
// of instructions, which a watch keeps in memory. Syntax errors are left for COSI to report.
func isSmall(expression string) bool {
	const maxLength, maxSize = 256, 1000

	if len(expression) > maxLength {
		return false
	}

	parsed, err := syntax.Parse(expression, syntax.Perl)

	return err != nil || sizeOf(parsed) <= maxSize
}

func sizeOf(expression *syntax.Regexp) int {
	size := 1 + len(expression.Rune)
	for _, part := range expression.Sub {
		size += sizeOf(part)
	}

	return size * max(expression.Min, expression.Max, 1)
}

// checkTargetNode rejects a call that talosctl wants proxied to another node. Otherwise talosctl
// would show this node's response under the other node's name.
func checkTargetNode(ctx context.Context) error {
	targets := slices.Concat(metadata.ValueFromIncomingContext(ctx, "node"), metadata.ValueFromIncomingContext(ctx, "nodes"))
	if len(targets) == 0 {
		return nil
	}

	hostname, _ := os.Hostname()
	names := append(metadata.ValueFromIncomingContext(ctx, ":authority"), hostname)

	if p, ok := peer.FromContext(ctx); ok && p.LocalAddr != nil {
		names = append(names, p.LocalAddr.String())
	}

	for _, target := range targets {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(hostOf(name), hostOf(target)) }) {
			return status.Errorf(codes.InvalidArgument, "%s does not proxy calls to %.100q; use each node as its own endpoint", hostname, target)
		}
	}

	return nil
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}

	return strings.Trim(address, "[]")
}
