package server

import (
	"context"
	"net"
	"os"
	"regexp/syntax"
	"slices"
	"strings"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	cosiserver "github.com/cosi-project/runtime/pkg/state/protobuf/server"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// stateService is the reading half of COSI's State service. It checks the requests that COSI's handlers take on trust.
type stateService struct {
	cosiapi.UnimplementedStateServer

	catalog *catalog
}

func (s stateService) Get(ctx context.Context, request *cosiapi.GetRequest) (*cosiapi.GetResponse, error) {
	v, err := s.catalog.view(callerOf(ctx), request.GetNamespace(), request.GetType())
	if err != nil {
		return nil, err
	}

	return cosiserver.NewState(v).Get(ctx, request)
}

func (s stateService) List(request *cosiapi.ListRequest, stream cosiapi.State_ListServer) error {
	v, err := s.catalog.view(callerOf(stream.Context()), request.GetNamespace(), request.GetType())
	if err != nil {
		return err
	}

	if err := checkQuery(request.GetOptions().GetLabelQuery(), request.GetOptions().GetIdQuery()); err != nil {
		return err
	}

	return cosiserver.NewState(v).List(request, stream)
}

func (s stateService) Watch(request *cosiapi.WatchRequest, stream cosiapi.State_WatchServer) error {
	v, err := s.catalog.view(callerOf(stream.Context()), request.GetNamespace(), request.GetType())
	if err != nil {
		return err
	}

	if err := checkQuery(request.GetOptions().GetLabelQuery(), request.GetOptions().GetIdQuery()); err != nil {
		return err
	}

	// COSI leaves a watcher that has fallen behind open, and silent for good.
	ctx, drop := context.WithCancel(stream.Context())
	defer drop()

	v.drop = drop

	if err := cosiserver.NewState(v).Watch(request, watchStream{stream, ctx}); err != nil || stream.Context().Err() != nil {
		return err
	}

	return status.Error(codes.Aborted, "the watch fell too far behind, and has missed events; start it again")
}

type watchStream struct {
	cosiapi.State_WatchServer

	ctx context.Context
}

func (w watchStream) Context() context.Context { return w.ctx }

func checkQuery(queries []*cosiapi.LabelQuery, id *cosiapi.IDQuery) error {
	const maxTerms = 64

	terms := len(queries)

	for _, query := range queries {
		for _, term := range query.GetTerms() {
			// All but the two that ask whether a label exists, and IN, compare with a first value.
			if op := term.GetOp(); len(term.GetValue()) == 0 && op != cosiapi.LabelTerm_IN && !strings.HasSuffix(op.String(), "EXISTS") {
				return status.Errorf(codes.InvalidArgument, "the comparison %s of the label %.100q needs a value", op, term.GetKey())
			}

			terms += max(len(term.GetValue()), 1)
		}
	}

	if terms > maxTerms {
		return status.Errorf(codes.InvalidArgument, "a label query may have %d terms and values; ask for more, and filter the answer", maxTerms)
	}

	if !isSmall(id.GetRegexp()) {
		return status.Error(codes.InvalidArgument, "the ID's regular expression is too large; ask for more, and filter the answer")
	}

	return nil
}

// isSmall goes by the compiled size: a few bytes of counted repeats make thousands of steps, which a watch would keep.
// An expression that does not parse is for COSI to report.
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

// meantForHere turns away a call that talosctl wants passed on to another node: it would show
// this node's answer under the other's name.
func meantForHere(ctx context.Context) error {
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
			return status.Errorf(codes.InvalidArgument, "this is %s, which passes no call on to %.100q; give each node as its own endpoint", hostname, target)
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
