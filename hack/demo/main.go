//go:build linux

// Command demo runs Keelson's main job in a sandbox: a config becomes a kubelet that joins a
// cluster and runs a pod. `make demo` builds and runs it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/keelson-project/keelson/internal/test/e2e/rig"
	"github.com/keelson-project/keelson/internal/test/sandbox"
)

const name = "demo"

func main() {
	sandbox.Main()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)

	stop()

	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	heading("Starting a sandbox: a Kubernetes control plane and a throwaway host, isolated from this machine")

	r, err := rig.Start(ctx, os.Stdout)
	if err != nil {
		return err
	}

	defer func() {
		heading("Removing the sandbox")

		err = errors.Join(err, r.Close())
	}()

	node, err := r.NewNode(ctx, sandbox.HostOptions{Name: name})
	if err != nil {
		return err
	}

	d := demo{r, node}

	stepsCtx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()

	for _, step := range []func(context.Context) error{d.join, d.change, d.badPatches} {
		if err := step(stepsCtx); err != nil {
			return fmt.Errorf("%w\nThe agent's log:\n%s", err, node.AgentLog(context.WithoutCancel(ctx)))
		}
	}

	if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		d.openShell(ctx)
	}

	return nil
}

type demo struct {
	*rig.Rig

	node *rig.Node
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

// show prints each shell command and runs it in the host.
func (d demo) show(ctx context.Context, lines ...string) error {
	for _, line := range lines {
		fmt.Printf("\n$ %s\n", line)

		command := d.node.Command(ctx, "sh", "-c", line)
		command.Env = append(command.Env, "KUBECONFIG="+d.Cluster.Kubeconfig)
		command.Stdout, command.Stderr = os.Stdout, os.Stdout

		if err := command.Run(); err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
	}

	return nil
}

func (d demo) healthy(ctx context.Context) error {
	return rig.Until(ctx, func() error {
		_, err := d.node.Run(ctx, "keelson", "status")

		return err
	})
}

func (d demo) join(ctx context.Context) error {
	heading("Starting keelsond with a machine config. It runs the kubelet, the node joins the cluster, and a pod starts")

	if err := errors.Join(d.node.WriteConfig("config.yaml", d.Config()), d.node.StartAgent(ctx)); err != nil {
		return err
	}

	if _, err := d.ReadyNode(ctx, name); err != nil {
		return err
	}

	if _, err := d.RunPod(ctx, rig.NewPod("hello", name)); err != nil {
		return err
	}

	if err := d.healthy(ctx); err != nil {
		return err
	}

	return d.show(ctx, "keelson status", "kubectl get nodes,pods", "keelson get controllers", "keelson get nodeip", "keelson get kubeletspec -o yaml")
}

func (d demo) change(ctx context.Context) error {
	heading("Patching the config. Keelson validates the change, restarts the kubelet and checks that it stays healthy")

	// `keelson patch` returns after the probation, so the kubelet must already report the new value.
	return d.show(ctx, patch("small", "extraConfig: {maxPods: 42}"),
		`kubectl get --raw /api/v1/nodes/demo/proxy/configz | grep -o '"maxPods":42'`, "keelson explain maxPods")
}

func patch(name, settings string) string {
	return "keelson patch --name " + name + " -p 'machine: {kubelet: {" + settings + "}}'"
}

func (d demo) badPatches(ctx context.Context) error {
	for _, mistake := range []struct{ heading, settings string }{
		{"A patch with a mistyped key is refused", "extraConfig: {maxPod: 7}"},
		{"A patch that would harm the running pod is refused", "extraArgs: {root-dir: /var/lib/elsewhere}"},
		{"A patch that passes the checks but crashes the kubelet is rolled back", "extraConfig: {podLogsDir: /proc/logs}"},
	} {
		heading(mistake.heading)

		if d.show(ctx, patch("mistake", mistake.settings)) == nil {
			return errors.New("a bad patch was accepted")
		}
	}

	heading("The node is healthy again, and the pod is still running")

	return errors.Join(d.healthy(ctx), d.show(ctx, "keelson history", "keelson get pods"))
}

// openShell gives the user a shell on the node. The shell's exit code is ignored.
func (d demo) openShell(ctx context.Context) {
	heading("You are now in a shell on the node. Try keelson or kubectl; the config is in /etc/keelson. Type `exit` to end the demo.")

	shell := d.node.Command(context.WithoutCancel(ctx), "bash", "--norc")
	shell.Env = append(shell.Env, "KUBECONFIG="+d.Cluster.Kubeconfig, "PS1="+name+"# ")
	shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
	_ = shell.Run()
}
