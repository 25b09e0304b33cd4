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
	heading("Starting etcd, an API server and a throwaway host, in namespaces of their own")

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

	tourCtx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()

	for _, part := range []func(context.Context) error{d.join, d.change, d.refuse} {
		if err := part(tourCtx); err != nil {
			return fmt.Errorf("%w\nThe agent's log:\n%s", err, node.AgentLog(context.WithoutCancel(ctx)))
		}
	}

	if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		d.play(ctx)
	}

	return nil
}

type demo struct {
	*rig.Rig

	node *rig.Node
}

func heading(text string) { fmt.Printf("\n== %s\n", text) }

// show runs shell commands in the host, as a user would see them.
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
	heading("Starting keelsond with a machine config, and running a pod on its node")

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
	heading("Changing the config")

	if err := d.show(ctx, patch("small", "extraConfig: {maxPods: 42}")); err != nil {
		return err
	}

	if err := rig.Until(ctx, func() error {
		settings, err := d.Configz(ctx, name)
		if err == nil && settings.MaxPods != 42 {
			return fmt.Errorf("the kubelet has maxPods %d", settings.MaxPods)
		}

		return err
	}); err != nil {
		return err
	}

	return d.show(ctx, `kubectl get --raw /api/v1/nodes/demo/proxy/configz | grep -o '"maxPods":[0-9]*'`, "keelson explain maxPods")
}

func patch(name, settings string) string {
	return "keelson patch --name " + name + " -p 'machine: {kubelet: {" + settings + "}}'"
}

func (d demo) refuse(ctx context.Context) error {
	for _, mistake := range []struct{ heading, settings string }{
		{"A mistyped key is refused", "extraConfig: {maxPod: 7}"},
		{"So is a change that would harm the pod", "extraArgs: {root-dir: /var/lib/elsewhere}"},
		{"A change that passes every check, and kills the kubelet, is rolled back", "extraConfig: {podLogsDir: /proc/logs}"},
	} {
		heading(mistake.heading)

		if d.show(ctx, patch("mistake", mistake.settings)) == nil {
			return errors.New("the change was accepted")
		}
	}

	return errors.Join(d.healthy(ctx), d.show(ctx, "keelson history", "keelson get pods"))
}

// play leaves the user in a shell on the node. How that ends is their business.
func (d demo) play(ctx context.Context) {
	heading("This shell is on the node, with keelson and kubectl. Its config is in /etc/keelson. `exit` ends the demo.")

	shell := d.node.Command(context.WithoutCancel(ctx), "bash", "--norc")
	shell.Env = append(shell.Env, "KUBECONFIG="+d.Cluster.Kubeconfig, "PS1="+name+"# ")
	shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
	_ = shell.Run()
}
