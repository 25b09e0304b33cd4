package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
)

// Invite makes a bootstrap token. A zero time stands for one that never expires.
func (a *Admin) Invite(ctx context.Context, description string, expires time.Time) (bootstrap.Invitation, error) {
	var published configMap
	if err := a.find(ctx, bootstrap.InfoPath, &published); err != nil {
		return bootstrap.Invitation{}, fmt.Errorf("read cluster-info: %w; use an administrator's kubeconfig", err)
	} else if published.Data == nil {
		return bootstrap.Invitation{}, errors.New("the cluster has no cluster-info, by which a host finds its CA; run `keelson cluster prepare` first")
	}

	info, err := bootstrap.ParseInfo(published.Data[bootstrap.InfoKey])
	if err != nil {
		return bootstrap.Invitation{}, err
	}

	token := bootstrap.NewToken()
	secret, _ := json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
		"metadata": map[string]any{"name": "bootstrap-token-" + token.ID}, "stringData": token.SecretData(description, expires),
	})

	if err := a.rest.Post().AbsPath("/api/v1/namespaces/kube-system/secrets").Body(secret).Do(ctx).Error(); err != nil {
		return bootstrap.Invitation{}, fmt.Errorf("create the token: %w; use an administrator's kubeconfig", err)
	}

	// The cluster's own signer is off by default. Where it is on, it writes the same, so a refusal here need not matter.
	signature, _ := json.Marshal(map[string]any{"data": map[string]string{token.SignatureKey(): token.Sign(published.Data[bootstrap.InfoKey])}})

	if err := a.rest.Patch(types.MergePatchType).AbsPath(bootstrap.InfoPath).Body(signature).Do(ctx).Error(); err != nil {
		a.warn(fmt.Sprintf("the token works only once the cluster's bootstrapsigner has signed cluster-info: %v", err))
	}

	return bootstrap.Invitation{Endpoint: info.Endpoint, Token: token, Pins: info.CA.Pins()}, nil
}
