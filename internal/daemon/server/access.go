package server

import (
	"sync"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/platform/pki"
)

// rule says who may call a method. Its zero value admits nobody.
type rule struct {
	least pki.Role
	// acts is set if the call changes the node. Each such call is logged.
	acts bool
}

func reads(least pki.Role) rule { return rule{least: least} }
func acts(least pki.Role) rule  { return rule{least: least, acts: true} }

// rules has a line for each method that is served; docs/security.md has the same table. Beyond it,
// sensitive resources and any request with show_secrets are for admins.
var rules = sync.OnceValue(func() map[string]rule {
	return map[string]rule{
		keelsonv1.NodeService_Version_FullMethodName: reads(pki.Reader),
		keelsonv1.NodeService_Status_FullMethodName:  reads(pki.Reader),
		keelsonv1.NodeService_Graph_FullMethodName:   reads(pki.Reader),
		keelsonv1.NodeService_Explain_FullMethodName: reads(pki.Reader),
		keelsonv1.NodeService_History_FullMethodName: reads(pki.Reader),

		keelsonv1.NodeService_Logs_FullMethodName:           reads(pki.Operator),
		keelsonv1.NodeService_ControlService_FullMethodName: acts(pki.Operator),
		keelsonv1.NodeService_Pause_FullMethodName:          acts(pki.Operator),
		keelsonv1.NodeService_Resume_FullMethodName:         acts(pki.Operator),
		keelsonv1.NodeService_Drain_FullMethodName:          acts(pki.Operator),
		keelsonv1.NodeService_Uncordon_FullMethodName:       acts(pki.Operator),

		keelsonv1.NodeService_Diff_FullMethodName:    reads(pki.Admin),
		keelsonv1.NodeService_Apply_FullMethodName:   acts(pki.Admin),
		keelsonv1.NodeService_Confirm_FullMethodName: acts(pki.Admin),
		keelsonv1.NodeService_Join_FullMethodName:    acts(pki.Admin),
		keelsonv1.NodeService_Adopt_FullMethodName:   acts(pki.Admin),
		keelsonv1.NodeService_Reset_FullMethodName:   acts(pki.Admin),

		cosiapi.State_Get_FullMethodName:   reads(pki.Reader),
		cosiapi.State_List_FullMethodName:  reads(pki.Reader),
		cosiapi.State_Watch_FullMethodName: reads(pki.Reader),

		cosiapi.State_Create_FullMethodName:             {},
		cosiapi.State_Update_FullMethodName:             {},
		cosiapi.State_Destroy_FullMethodName:            {},
		cosiapi.State_Teardown_FullMethodName:           {},
		cosiapi.State_TeardownAndDestroy_FullMethodName: {},

		grpc_health_v1.Health_Check_FullMethodName: reads(pki.Reader),
		grpc_health_v1.Health_List_FullMethodName:  reads(pki.Reader),
		grpc_health_v1.Health_Watch_FullMethodName: reads(pki.Reader),

		grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      reads(pki.Reader),
		grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: reads(pki.Reader),
	}
})

func (r rule) admit(who caller, method string) error {
	if r.least == pki.NoRole {
		return status.Errorf(codes.PermissionDenied, "nobody may call %s: resources are read-only; change the config instead", method)
	}

	return who.needs(r.least, method)
}
