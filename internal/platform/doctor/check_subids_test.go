package doctor

import (
	"maps"
	"testing"
)

func TestSubordinateIDs(t *testing.T) {
	const enough = "other:100000:65536\nkubelet:65536:7208960\n"

	check := func(version, fields string, changed files) findings {
		spec := specOf(fields)
		spec.Version = version
		contents := files{"/etc/passwd": "root:x:0:0::/:\nkubelet:x:990:990::/:\n", "/usr/bin/getsubids": "#!"}
		maps.Copy(contents, changed)

		return checkSubordinateIDs(checkerOf(t, spec, contents))
	}
	both := func(text string) files { return files{"/etc/subuid": text, "/etc/subgid": text} }

	assertRows(t, map[string]row{
		"no such user":        {check("1.34.3", "", files{"/etc/passwd": "notkubelet:x:1:1::/:"}), "ok: there is no user"},
		"enough":              {check("1.34.3", "", both(enough)), "ok: .* 110 pods"},
		"listed by number":    {check("1.34.3", "", both("990:65536:7208960")), "ok: .* 110 pods"},
		"too few":             {check("1.34.3", `"maxPods": 111`, both(enough)), "failed: maxPods is 111, .* only 110,.* kubelet:65536:7274496 "},
		"no range":            {check("1.33.4", "", nil), "failed: .*exactly one"},
		"two ranges":          {check("1.34.3", "", both(enough+enough)), "failed: .*exactly one"},
		"only user IDs":       {check("1.34.3", "", files{"/etc/subuid": enough}), "failed: .*exactly one"},
		"useradd's default":   {check("1.34.3", "", both("kubelet:100000:65536")), "failed: .*multiples"},
		"from root":           {check("1.34.3", "", both("kubelet:0:7208960")), "failed: .*multiples"},
		"off by default":      {check("1.32.3", "", nil), "ok"},
		"turned on":           {check("1.32.3", `"featureGates": {"UserNamespacesSupport": true}`, nil), "failed"},
		"turned off":          {check("1.34.3", `"featureGates": {"UserNamespacesSupport": false}`, nil), "ok"},
		"a directory service": {check("1.34.3", "", files{"/etc/nsswitch.conf": "subid: sss"}), "skipped: .*sss"},
		"no getsubids":        {checkSubordinateIDs(checkerOf(t, specOf(""), files{"/etc/passwd": "kubelet:x:990:990::/:"})), "warning: .* => install getsubids"},
	})
}
