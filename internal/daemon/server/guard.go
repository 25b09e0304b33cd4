package server

import (
	"fmt"
	"path"
	"slices"
	"strings"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/siderolabs/gen/panicsafe"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/internal/platform/pki"
)

// guarded registers unary methods as streams, which are the same on the wire. A unary interceptor
// would run only once the whole request is in memory, and not at all for one that never ends.
type guarded struct{ *grpc.Server }

func (g guarded) RegisterService(description *grpc.ServiceDesc, implementation any) {
	streams := *description
	streams.Methods, streams.Streams = nil, slices.Clone(description.Streams)

	for _, method := range description.Methods {
		streams.Streams = append(streams.Streams, grpc.StreamDesc{StreamName: method.MethodName, Handler: func(service any, stream grpc.ServerStream) error {
			response, err := method.Handler(service, stream.Context(), stream.RecvMsg, nil)
			if err != nil {
				return err
			}

			return stream.SendMsg(response)
		}})
	}

	g.Server.RegisterService(&streams, implementation)
}

// guard is the way in for every call.
func (s *Server) guard(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	c := &call{
		ServerStream: stream, server: s, who: callerOf(stream.Context()), rule: rules()[info.FullMethod],
		service: path.Dir(info.FullMethod)[1:], method: path.Base(info.FullMethod),
	}

	err := panicsafe.RunErr(func() error { return c.run(func() error { return handler(service, c) }) })
	if panicsafe.IsPanic(err) {
		s.refusals.Error("a request made its handler panic", c.fields(zap.Error(err))...)

		err = status.Error(codes.Internal, "the request could not be handled; keelsond's log says why")
	}

	if err == nil {
		return nil
	}

	failure := status.Convert(err).Proto()
	failure.Message = c.hide(status.Code(err), failure.GetMessage())

	if code := status.Code(err); code == codes.PermissionDenied || code == codes.ResourceExhausted {
		s.refusals.Info("refused a call", c.fields(zap.String("error", failure.GetMessage()))...)
	} else if c.rule.acts {
		s.logger.Info("the call failed", c.fields(zap.String("error", failure.GetMessage()))...)
	}

	return status.ErrorProto(failure)
}

// call sees a method's requests before it does, and its responses after it.
type call struct {
	grpc.ServerStream

	server          *Server
	who             caller
	rule            rule
	service, method string
	showSecrets     bool
}

func (c *call) run(handle func() error) error {
	if err := c.rule.admit(c.who, c.method); err != nil {
		return err
	}

	if c.service == cosiapi.State_ServiceDesc.ServiceName {
		if err := meantForHere(c.Context()); err != nil {
			return err
		}
	}

	leave, err := c.server.calls.enter(c.who)
	if err != nil {
		return err
	}

	defer leave()

	return handle()
}

func (c *call) RecvMsg(request any) error {
	if err := c.ServerStream.RecvMsg(request); err != nil {
		return err
	}

	if asks, ok := request.(interface{ GetShowSecrets() bool }); ok && asks.GetShowSecrets() {
		if err := c.who.needs(pki.Admin, "showing secrets"); err != nil {
			return err
		}

		c.showSecrets = true
	}

	if message, ok := request.(proto.Message); ok && (c.rule.acts || c.showSecrets) {
		c.server.logger.Info("called", c.fields(zap.String("options", optionsOf(message)))...)
	}

	return nil
}

func (c *call) SendMsg(response any) error {
	if message, ok := response.(proto.Message); ok && c.isKeelsons() {
		response = c.server.node.Secrets.Message(message, c.showSecrets)
	}

	return c.ServerStream.SendMsg(response)
}

func (c *call) isKeelsons() bool { return c.service == keelsonv1.NodeService_ServiceDesc.ServiceName }

// hide takes the secrets out of an error, which may quote the kubelet. One that repeats the caller's
// own words is not searched for known values: that would tell whether a guess was right.
func (c *call) hide(code codes.Code, message string) string {
	if !c.isKeelsons() || code == codes.InvalidArgument {
		return redact.Evident(message)
	}

	return c.server.node.Secrets.Text(message)
}

func (c *call) fields(more zap.Field) []zap.Field {
	return []zap.Field{zap.String("method", c.method), zap.String("caller", c.who.name), zap.Stringer("role", c.who.role), zap.String("from", c.who.from), more}
}

// optionsOf names the fields that a request sets. It gives the values of enums alone, since others could be secrets.
func optionsOf(request proto.Message) string {
	var options []string

	request.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		option := string(field.Name())

		if number, isEnum := value.Interface().(protoreflect.EnumNumber); isEnum {
			if known := field.Enum().Values().ByNumber(number); known != nil {
				option = fmt.Sprintf("%s=%s", option, known.Name())
			}
		}

		options = append(options, option)

		return true
	})
	slices.Sort(options)

	return strings.Join(options, " ")
}
