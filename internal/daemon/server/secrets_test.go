package server_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	cosiapi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/resource/meta"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/keelson-project/keelson/internal/platform/pki"
	"github.com/keelson-project/keelson/resources"
	"github.com/keelson-project/keelson/resources/config"
	"github.com/keelson-project/keelson/resources/host"
	"github.com/keelson-project/keelson/resources/k8s"
	"github.com/keelson-project/keelson/resources/runtime"
)

func plant(f *fixture, round int) {
	secret := func(place string) string { return fmt.Sprintf("planted-%s-%d", place, round) }
	url := "https://me:" + secret("password") + "@pods.example/list?sig=" + secret("query")
	providers := k8s.Document(fmt.Sprintf(`{"providers":[{"name":"mine","args":[%q],"env":[{"name":"A","value":%q}]}]}`, secret("arg"), secret("env")))
	config := k8s.Document(fmt.Sprintf(`{"maxPods":50,"staticPodURL":%q,"staticPodURLHeader":{"X":["Bearer %s"]}}`, url, secret("header")))
	mounts := []k8s.Mount{{Source: "//server/share", Options: []string{"password=" + secret("mount")}}}

	put(f, k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{BootstrapToken: secret("token")}))
	put(f, k8s.NewKubeletConfig(k8s.KubeletConfigSpec{
		ExtraConfig: config, CredentialProviderConfig: providers, ExtraMounts: mounts,
		ExtraArgs: map[string]k8s.ArgValues{"manifest_url_header": {Values: []string{"X:" + secret("flag")}}},
	}))
	put(f, k8s.NewKubeletSpec(k8s.KubeletSpecSpec{
		Config: config, CredentialProviderConfig: providers, ExtraMounts: mounts,
		Args: []string{"--manifest-url-header=X:" + secret("flag"), "--some-token=" + secret("other"), "--v=2"},
	}))
	put(f, host.NewHostProfile(host.HostProfileSpec{StaticPodListURL: url}))

	// The kubelet quotes secrets of this revision and of the previous one.
	quoted := fmt.Sprintf("provider failed: %s %s %s %s, after planted-env-1", secret("env"), secret("arg"), secret("header"), secret("token"))
	put(f, runtime.NewService("kubelet", runtime.ServiceSpec{Reason: quoted, LastExit: &runtime.Exit{Reason: quoted}}))
	put(f, runtime.NewControllerStatus("c", runtime.ControllerStatusSpec{Message: quoted, Warnings: []string{quoted}}))
	put(f, host.NewHostCheck("c", host.HostCheckSpec{Message: quoted, Fix: quoted}))
	put(f, k8s.NewPodStatus("a/b", k8s.PodStatusSpec{Message: quoted}))
}

// readAll returns the bytes of every response for one type: get, list, and each kind of watch.
func readAll(f *fixture, conn *grpc.ClientConn, definition meta.ResourceDefinitionSpec) (seen string, errs []error) {
	st, namespace, kind := cosiapi.NewStateClient(conn), definition.DefaultNamespace, definition.Type
	add := func(response proto.Message, err error) {
		wire, _ := proto.Marshal(response)
		seen, errs = seen+string(wire), append(errs, err)
	}

	stored, err := f.State.List(f.ctx(), resource.NewMetadata(namespace, kind, "", resource.VersionUndefined))
	require.NoError(f.t, err)

	for _, r := range stored.Items {
		add(st.Get(f.ctx(), &cosiapi.GetRequest{Namespace: namespace, Type: kind, Id: r.Metadata().ID()}))

		list, err := st.List(f.ctx(), &cosiapi.ListRequest{Namespace: namespace, Type: kind})
		require.NoError(f.t, err)
		add(list.Recv())

		for _, request := range []*cosiapi.WatchRequest{
			{Options: &cosiapi.WatchOptions{TailEvents: 1}},
			{Options: &cosiapi.WatchOptions{TailEvents: 2, Aggregated: true}},
			{Options: &cosiapi.WatchOptions{BootstrapContents: true}},
			{Id: new(r.Metadata().ID())},
		} {
			request.Namespace, request.Type, request.ApiVersion = namespace, kind, 1

			watch, err := st.Watch(f.ctx(), request)
			require.NoError(f.t, err)

			if _, err := watch.Recv(); err != nil {
				add(nil, err)
			} else {
				add(watch.Recv())
			}
		}
	}

	return seen, errs
}

func TestOnlyAdminsSeeSecretsInResources(t *testing.T) {
	f := newFixture(t)
	plant(f, 1)
	plant(f, 2)

	var shown strings.Builder

	// The admin reads first and last, to show that no role gets another role's cached copy.
	for _, role := range []pki.Role{pki.Admin, pki.Reader, pki.Operator, pki.Admin} {
		conn := f.as("someone", role)

		for _, r := range resources.All() {
			definition := r.ResourceDefinition()
			seen, errs := readAll(f, conn, definition)

			want := codes.OK
			if definition.Sensitivity == meta.Sensitive && role != pki.Admin {
				want = codes.PermissionDenied
			}

			for _, err := range errs {
				assert.Equal(t, want, status.Code(err), "%s, %s: %v", role, definition.Type, err)
			}

			// Messages are redacted for admins too, because `keelson get` cannot recognize the secrets in them.
			if role != pki.Admin || !strings.HasPrefix(definition.Type, "Kubelet") && definition.Type != host.HostProfileType {
				shown.WriteString(seen)
			} else if len(errs) > 0 {
				assert.Contains(t, seen, "planted-", definition.Type)
				assert.NotContains(t, seen, "***", definition.Type)
			}
		}
	}

	assert.NotContains(t, shown.String(), "planted")

	for _, kept := range []string{"maxPods: 50", "--v=2", "--some-token=***", "name: mine", "@pods.example/list", "provider failed: *** ***"} {
		assert.Contains(t, shown.String(), kept)
	}
}

// After a restart, stored messages are loaded before the config that identifies their secrets.
func TestASecretIsHiddenOnceItIsKnown(t *testing.T) {
	f := newFixture(t)
	reader, service := f.as("r", pki.Reader), runtime.NewService("kubelet", runtime.ServiceSpec{Reason: "says planted-late"})

	put(f, service)
	readAll(f, reader, service.ResourceDefinition())
	put(f, k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{BootstrapToken: "planted-late"}))

	seen, _ := readAll(f, reader, service.ResourceDefinition())
	assert.Contains(t, seen, "says ***")
	assert.NotContains(t, seen, "planted")
}

func TestAResourceMayHoldTextThatIsNotUTF8(t *testing.T) {
	f := newFixture(t)
	revision := config.NewRevision(config.RevisionSpec{Number: 1, Reason: "caf\xe9", Files: []string{"caf\xe9.yaml"}})

	put(f, revision)

	seen, errs := readAll(f, f.local(), revision.ResourceDefinition())
	require.NoError(t, errors.Join(errs...))
	assert.Contains(t, seen, "caf\ufffd.yaml")
}
