package server

import (
	"context"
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
	"github.com/keelson-project/keelson/internal/base/clock"
	"github.com/keelson-project/keelson/internal/daemon/redact"
	"github.com/keelson-project/keelson/internal/platform/pki"
)

// streamRegistrar registers unary methods as streams, which are identical on the wire. A unary
// interceptor would run only after the whole request is in memory, and never for an unfinished one.
type streamRegistrar struct{ *grpc.Server }

func (r streamRegistrar) RegisterService(description *grpc.ServiceDesc, implementation any) {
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

	r.Server.RegisterService(&streams, implementation)
}

// intercept authorizes and limits every call, redacts its responses and errors, and writes the audit log.
func (s *Server) intercept(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	c := &call{
		ServerStream: stream, server: s, who: callerOf(stream.Context()), rule: rules()[info.FullMethod],
		service: path.Dir(info.FullMethod)[1:], method: path.Base(info.FullMethod),
		ctx: clock.WithSlowdown(stream.Context(), s.slowdown),
	}

	err := panicsafe.RunErr(func() error { return c.run(func() error { return handler(service, c) }) })
	if panicsafe.IsPanic(err) {
		s.refusals.Error("a request handler panicked", c.fields(zap.Error(err))...)

		err = status.Error(codes.Internal, "internal error; see keelsond's log")
	}

	if err == nil {
		return nil
	}

	failure := status.Convert(err).Proto()
	failure.Message = c.redactError(status.Code(err), failure.GetMessage())

	if code := status.Code(err); code == codes.PermissionDenied || code == codes.ResourceExhausted {
		s.refusals.Info("refused a call", c.fields(zap.String("error", failure.GetMessage()))...)
	} else if c.rule.mutating {
		s.logger.Info("the call failed", c.fields(zap.String("error", failure.GetMessage()))...)
	}

	return status.ErrorProto(failure)
}

// call wraps the stream of one call.
type call struct {
	grpc.ServerStream

	ctx             context.Context
	server          *Server
	who             caller
	rule            rule
	service, method string
	showSecrets     bool
}

func (c *call) Context() context.Context { return c.ctx }

func (c *call) run(handle func() error) error {
	if err := c.checkRevocation(0); err != nil {
		return err
	}

	c.logFirstCall()

	if err := c.rule.authorize(c.who, c.method); err != nil {
		return err
	}

	if c.service == cosiapi.State_ServiceDesc.ServiceName {
		if err := checkTargetNode(c.Context()); err != nil {
			return err
		}
	}

	release, err := c.server.calls.acquire(c.who)
	if err != nil {
		return err
	}

	defer release()

	return c.untilRevoked(handle)
}

func (c *call) RecvMsg(request any) error {
	if err := c.ServerStream.RecvMsg(request); err != nil {
		return err
	}

	// A client can open a call, and send its request much later.
	if err := c.checkRevocation(0); err != nil {
		return err
	}

	if option, ok := request.(interface{ GetShowSecrets() bool }); ok && option.GetShowSecrets() {
		if err := c.who.require(pki.Admin, "showing secrets"); err != nil {
			return err
		}

		c.showSecrets = true
	}

	if message, ok := request.(proto.Message); ok && (c.rule.mutating || c.showSecrets) {
		c.server.logger.Info("called", c.fields(zap.String("options", optionsOf(message)))...)
	}

	return nil
}

func (c *call) SendMsg(response any) error {
	// Not every handler that sends looks at its context.
	if err := context.Cause(c.ctx); status.Code(err) == codes.PermissionDenied {
		return err
	}

	if message, ok := response.(proto.Message); ok && c.isNodeService() {
		response = c.server.node.Secrets.Message(message, c.showSecrets)
	}

	return c.ServerStream.SendMsg(response)
}

func (c *call) isNodeService() bool {
	return c.service == keelsonv1.NodeService_ServiceDesc.ServiceName
}

// redactError masks secrets in an error, which may quote the kubelet. An error that echoes the
// caller's input is not searched for known secrets: the result would confirm a guessed secret.
func (c *call) redactError(code codes.Code, message string) string {
	if !c.isNodeService() || code == codes.InvalidArgument {
		return redact.ByPattern(message)
	}

	return c.server.node.Secrets.Text(message)
}

func (c *call) fields(more zap.Field) []zap.Field {
	fields := []zap.Field{zap.String("method", c.method), zap.String("caller", c.who.name), zap.Stringer("role", c.who.role), zap.String("from", c.who.from)}
	if c.who.certificate != nil {
		fields = append(fields, zap.String("serial", pki.FormatSerial(c.who.certificate.SerialNumber)))
	}

	return append(fields, more)
}

// optionsOf lists the fields that a request sets. It includes only enum values, since others could be secrets.
func optionsOf(request proto.Message) string {
	var options []string

	for field, value := range request.ProtoReflect().Range {
		option := string(field.Name())

		if number, isEnum := value.Interface().(protoreflect.EnumNumber); isEnum {
			if known := field.Enum().Values().ByNumber(number); known != nil {
				option = fmt.Sprintf("%s=%s", option, known.Name())
			}
		}

		options = append(options, option)
	}

	slices.Sort(options)

	return strings.Join(options, " ")
}
