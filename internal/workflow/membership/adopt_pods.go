package membership

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-project/keelson/internal/kubeapi/bootstrap"
	"github.com/keelson-project/keelson/internal/kubeapi/nodeclient"
	"github.com/keelson-project/keelson/internal/kubeletconfig/launch"
	"github.com/keelson-project/keelson/internal/workflow/apply/preflight/podimpact"
	"github.com/keelson-project/keelson/internal/workflow/nodestate"
	"github.com/keelson-project/keelson/resources/k8s"
)

// readPods asks the API server, because the agent does not watch the pods until it has a config.
func readPods(ctx context.Context, client bootstrap.Client, nodename string) (pods []podimpact.Pod, _ error) {
	// The client limits the size of a response.
	query := url.Values{"fieldSelector": {"spec.nodeName=" + nodename}, "limit": {"50"}}

	for {
		var page *corev1.PodList

		if err := client.Find(ctx, "/api/v1/pods?"+query.Encode(), &page); err != nil {
			return nil, fmt.Errorf("list the node's pods: %w", err)
		} else if page == nil {
			return nil, errors.New("the kubelet's certificate may not list the node's pods")
		}

		for i := range page.Items {
			if pod := nodeclient.PodOf(&page.Items[i]); !nodestate.Ended(pod.PodStatusSpec) {
				pods = append(pods, podimpact.Pod{Name: pod.ID, PodStatusSpec: pod.PodStatusSpec})
			}
		}

		if page.Continue == "" {
			return pods, nil
		}

		query.Set("continue", page.Continue)
	}
}

// checkRestart refuses an adoption whose restart of the kubelet would itself fail pods.
func (a *adopter) checkRestart(spec k8s.KubeletSpecSpec) error {
	next, err := launch.New(spec, k8s.KubeletSecretsSpec{}, nil)
	if err != nil {
		return err
	}

	for _, finding := range podimpact.Restart(next, a.node) {
		err = errors.Join(err, fmt.Errorf("%s; the adoption restarts the kubelet, so drain the node or remove these pods first", finding.Message))
	}

	return err
}
