package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// A helper is this program, executed again for work that needs its own process.
// Its name is passed in argv[0], because its children would inherit an
// environment variable.
const (
	helperPrefix  = "keelson-sandbox:"
	helperJanitor = helperPrefix + "janitor"
	helperBoot    = helperPrefix + "boot"
	helperEnter   = helperPrefix + "enter"
	helperJoin    = helperPrefix + "join"

	// helperFailed is the exit code of a helper's own failure, as in env(1).
	helperFailed = 125
)

// Main must be called first in main or TestMain. In a process that a sandbox
// started as its helper it never returns; in any other it does nothing.
func Main() {
	if !isHelper() {
		return
	}
	code, err := runHelper(os.Args[0], os.Args[1:])
	if err != nil {
		_, _ = fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		code = helperFailed
	}
	// os.Exit would take a second under the race detector.
	syscall.Exit(code)
}

func isHelper() bool {
	return len(os.Args) > 1 && strings.HasPrefix(os.Args[0], helperPrefix)
}

func helperCommand(ctx context.Context, helper string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Args[0] = helper
	cmd.Env = cleanEnv()
	return cmd
}

const hostPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// cleanEnv leaves out the caller's variables, such as proxies and KUBECONFIG.
func cleanEnv() []string {
	return []string{"PATH=" + hostPath, "HOME=/root", "LANG=C.UTF-8"}
}
