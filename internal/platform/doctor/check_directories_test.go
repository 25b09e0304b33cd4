//go:build linux

package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/keelson-project/keelson/resources/k8s"
)

func TestDirectories(t *testing.T) {
	const (
		uid                 = "0b448e49-eb5d-4d71-b93f-ff7ff77d2348"
		logs, root, plugins = "machine.kubelet.extraConfig.podLogsDir: .*", "machine.kubelet.extraArgs.root-dir: .*", "machine.kubelet.extraConfig.volumePluginDir: .*"
	)

	logsIn := func(dir string, args ...string) k8s.KubeletSpecSpec { return specOf(`"podLogsDir":"`+dir+`"`, args...) }
	rootIn := func(dir string) k8s.KubeletSpecSpec { return specOf("", "--root-dir="+dir) }

	mounted, old := specOf(""), logsIn("/empty")
	mounted.ExtraMounts, old.Version = []k8s.Mount{{Source: "/data", Destination: "/var/log/pods"}}, "1.29.4"

	for name, c := range map[string]struct {
		spec k8s.KubeletSpecSpec
		host files
		want string
	}{
		"defaults":               {specOf(""), files{"/var/lib/kubelet/any": "", "/var/log/syslog": ""}, ""},
		"a file in the default":  {specOf(""), files{"/var/log/pods/notes": ""}, logs + `/var/log/pods .*"notes"`},
		"before podLogsDir":      {old, files{"/var/log/pods/notes": ""}, logs + "/var/log/pods "},
		"new":                    {logsIn("/data/logs"), files{"/data/other": ""}, ""},
		"a new file system":      {logsIn("/data"), files{"/data/lost+found/1": ""}, ""},
		"used before":            {logsIn("/data"), files{"/data/ns_a_" + uid + "/c/x": "", "/data/ns_b_own/c/0.log": ""}, ""},
		"other files":            {logsIn("/data"), files{"/data/a": "", "/data/b/x": "", "/data/c": "", "/data/d": ""}, logs + `"a", "b", "c", and more;`},
		"named like a pod":       {logsIn("/data"), files{"/data/db_backup_2024/x": ""}, logs + "db_backup_2024"},
		"through a symlink":      {logsIn("/link"), files{"/link": "-> data", "/data/a": ""}, logs + `"a"`},
		"through a mount":        {mounted, files{"/data/a": ""}, logs + `/data .*"a"`},
		"relative":               {logsIn("logs"), files{"/etc/kubernetes/logs/a": ""}, logs + "/etc/kubernetes/logs "},
		"a file":                 {logsIn("/data"), files{"/data": ""}, logs + "not a directory"},
		"unreadable":             {logsIn("/data"), files{"/data": "-> data"}, logs + "too many levels"},
		"shared, and empty":      {logsIn("/tmp"), nil, logs + "other programs write there"},
		"above the default":      {logsIn("/var/log"), nil, logs + "overlaps /var/log/pods"},
		"below the default":      {logsIn("/var/log/pods/new"), nil, logs + "overlaps /var/log/pods"},
		"beside the default":     {logsIn("/var/log/pods2"), nil, ""},
		"the default's target":   {logsIn("/data"), files{"/var/log/pods": "-> /data"}, ""},
		"above a new root":       {logsIn("/new", "--root-dir=/new/kubelet"), nil, logs + "overlaps /new/kubelet/"},
		"above a lock file":      {logsIn("/new", "--lock-file=/new/lock"), nil, logs + "overlaps /new/lock"},
		"in the root":            {logsIn("/var/lib/kubelet/logs"), nil, ""},
		"in the pods":            {logsIn("/var/lib/kubelet/pods/logs"), nil, logs + "overlaps /var/lib/kubelet/pods"},
		"in the agent's state":   {logsIn("/link/logs"), files{"/link": "-> /var/lib/keelson"}, logs + "overlaps /var/lib/keelson"},
		"new root":               {rootIn("/data"), files{"/data/config.json": ""}, ""},
		"root with other data":   {rootIn("data"), files{"/data/db/x": ""}, root + `/data .*"db"`},
		"root used before":       {rootIn("/data"), files{"/data/plugins_registry/s": "", "/data/csi/x": "", "/data/pods/" + uid + "/x": ""}, ""},
		"root with foreign pods": {rootIn("/data"), files{"/data/pods/charts/x": ""}, root + `/data/pods .*"charts"`},
		"root in the agent's":    {rootIn("/etc/keelson/k"), nil, root + "overlaps /etc/keelson"},
		"drivers":                {specOf(`"volumePluginDir":"/v"`), files{"/v/acme~nfs/nfs": "#!", "/v/docs/x": ""}, ""},
		"programs":               {specOf(`"volumePluginDir":"/v"`), files{"/v/systemd/systemd": "#!"}, plugins + `"systemd"`},
		"drivers among the logs": {specOf(`"volumePluginDir":"/var/log/pods/v"`), nil, plugins + "overlaps /var/log/pods/v"},
	} {
		findings := HostChecker{hostOf(t, plainHost(c.host))}.Preflight(c.spec, "")

		if c.want == "" {
			assert.Empty(t, findings, name)
		} else if assert.Len(t, findings, 1, name) {
			assert.Regexp(t, "^"+c.want, findings.Err().Error(), name)
			assert.Equal(t, "host-directories", findings[0].Code, name)
			assert.NotEmpty(t, findings[0].Hint, name)
		}
	}
}
