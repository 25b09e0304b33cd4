//go:build linux && sweep

package sweep_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/websocket"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
)

const greeting = "hello"

// residentPods returns a BestEffort pod with a readiness probe, and a Guaranteed pod.
func residentPods(node string) []*corev1.Pod {
	web, guaranteed := rig.NewPod(node+"-web", node), rig.NewPod(node+"-guaranteed", node)
	web.Spec.Containers[0].Command = []string{"httpd", "-f", "-p", "8080"}
	web.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8080)}},
		PeriodSeconds: 2,
	}
	guaranteed.Spec.Containers[0].Resources.Limits = resources("200m", "64Mi")

	return []*corev1.Pod{web, guaranteed}
}

// newPod returns a Burstable pod. It keeps printing, so that log rotation does not leave its log empty.
func newPod(name, node string) *corev1.Pod {
	pod := rig.NewPod(name, node)
	pod.Spec.Containers[0].Command = []string{"sh", "-c", "trap 'exit 0' TERM; while :; do echo " + greeting + "; sleep 1 & wait; done"}
	pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{Requests: resources("100m", "16Mi"), Limits: resources("1", "64Mi")}

	return pod
}

func resources(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

func (h *host) pods() corev1client.PodInterface {
	return h.rig.Cluster.Core().Pods(metav1.NamespaceDefault)
}

// startResidents creates the resident pods, and records their containers once they are Ready.
func (h *host) startResidents(ctx context.Context) (err error) {
	var names []string

	for _, pod := range h.residents {
		if _, err := h.pods().Create(ctx, pod, metav1.CreateOptions{}); err != nil {
			return err
		}

		names = append(names, pod.Name)
	}

	if err := rig.Until(ctx, func() error { return h.residentsReady(ctx) }); err != nil {
		return err
	}

	h.containers, err = h.awaitContainers(ctx, names...)

	return err
}

func (h *host) residentsReady(ctx context.Context) error {
	for _, pod := range h.residents {
		if _, err := h.readyPod(ctx, pod.Name); err != nil {
			return err
		}
	}

	return nil
}

// readyPod returns an error unless the pod is Ready and has an address.
func (h *host) readyPod(ctx context.Context, name string) (*corev1.Pod, error) {
	pod, err := h.pods().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}

	status := pod.Status
	if status.PodIP != "" && slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	}) {
		return pod, nil
	}

	state := fmt.Sprint(status.Phase, " ", status.Reason, " ", status.Message)
	for _, container := range status.ContainerStatuses {
		state += toJSON(container.State)
	}

	return nil, fmt.Errorf("pod %s is not Ready: %s", name, state)
}

func (h *host) podIsGone(ctx context.Context, name string) error {
	_, err := h.pods().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}

	return errors.Join(err, fmt.Errorf("pod %s still exists", name))
}

func (h *host) logs(ctx context.Context, pod string) (string, error) {
	log, err := h.pods().GetLogs(pod, &corev1.PodLogOptions{}).Do(ctx).Raw()

	return string(log), err
}

// exec runs a command in a pod through the API server, and returns its output.
// client-go's executors ignore the config's dialer, so they cannot reach the sandbox's network.
func (h *host) exec(ctx context.Context, pod string, command ...string) (string, error) {
	config := h.rig.Cluster.RESTConfig()
	address := strings.TrimPrefix(config.Host, "https://")
	query := url.Values{"command": command, "stdout": {"true"}}

	socketConfig, socketErr := websocket.NewConfig("wss://"+address+"/api/v1/namespaces/default/pods/"+pod+"/exec?"+query.Encode(), config.Host)
	tlsConfig, tlsErr := rest.TLSConfigFor(config)

	if err := errors.Join(socketErr, tlsErr); err != nil {
		return "", err
	}

	socketConfig.Protocol, tlsConfig.ServerName = []string{"v4.channel.k8s.io"}, socketConfig.Location.Hostname()

	conn, err := config.Dial(ctx, "tcp", address)
	if err != nil {
		return "", err
	}

	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	socket, err := websocket.NewClient(socketConfig, tls.Client(conn, tlsConfig))
	if err != nil {
		return "", err
	}

	// A message's first byte names its stream. The exit status comes last.
	const stdout, exitStatus = "\x01", "\x03"

	var output string

	for {
		var message string
		if err := websocket.Message.Receive(socket, &message); err != nil {
			return output, err
		}

		if text, ok := strings.CutPrefix(message, stdout); ok {
			output += text
		} else if len(message) > 1 && strings.HasPrefix(message, exitStatus) {
			return output, nil
		}
	}
}
