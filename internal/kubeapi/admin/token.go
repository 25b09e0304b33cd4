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

// CreateToken creates a bootstrap token, and returns the arguments of a join command. If expires is zero, the token never expires.
func (a *Admin) CreateToken(ctx context.Context, description string, expires time.Time) (bootstrap.JoinArgs, error) {
	published, err := a.publicConfigMap(ctx, "cluster-info")
	if err != nil {
		return bootstrap.JoinArgs{}, err
	} else if published == nil {
		return bootstrap.JoinArgs{}, errors.New("the cluster has no cluster-info, which hosts need to find its CA; run `keelson cluster prepare` first")
	}

	info, err := bootstrap.ParseInfo(published[bootstrap.InfoKey])
	if err != nil {
		return bootstrap.JoinArgs{}, err
	}

	token := bootstrap.NewToken()
	secret, _ := json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
		"metadata": map[string]any{"name": "bootstrap-token-" + token.ID}, "stringData": token.SecretData(description, expires),
	})

	if err := a.rest.Post().AbsPath("/api/v1/namespaces/kube-system/secrets").Body(secret).Do(ctx).Error(); err != nil {
		return bootstrap.JoinArgs{}, fmt.Errorf("create the token: %w; use an administrator's kubeconfig", err)
	}

	// The cluster's bootstrapsigner is off by default. If it is on, it writes the same signature, so a failure here is only a warning.
	signature, _ := json.Marshal(map[string]any{"data": map[string]string{token.SignatureKey(): token.Sign(published[bootstrap.InfoKey])}})

	if err := a.rest.Patch(types.MergePatchType).AbsPath(bootstrap.InfoPath).Body(signature).Do(ctx).Error(); err != nil {
		a.warn(fmt.Sprintf("the token will work only after the cluster's bootstrapsigner has signed cluster-info: %v", err))
	}

	return bootstrap.JoinArgs{Endpoint: info.Endpoint, Token: token, Pins: info.CA.Pins()}, nil
}
