package rules

import (
	"math"
	"net"
	"slices"
	"strings"

	cliflag "k8s.io/component-base/cli/flag"
	netutils "k8s.io/utils/net"

	"github.com/keelson-project/keelson/pkg/internal/report"
	"github.com/keelson-project/keelson/pkg/kubelet/internal/setting"
)

func checkTLS(c checker) {
	seen := map[int64]bool{}

	for _, curve := range c.Get("tlsCurvePreferences").Items() {
		checkInt(c, curve, 1, math.MaxUint16)

		if seen[curve.Int()] {
			c.fail(report.Conflict, curve, "curve %d is listed twice", curve.Int())
		}

		seen[curve.Int()] = true
	}

	if cert, key := c.Get("tlsCertFile"), c.Get("tlsPrivateKeyFile"); cert.Empty() != key.Empty() {
		c.Errorf(report.MissingSetting, setting.UserPath(cert, key), "tlsCertFile and tlsPrivateKeyFile must be set together")
	}
}

func checkCipherSuites(c checker) {
	suites := c.Get("tlsCipherSuites")

	for _, v := range suites.Items() {
		known, name := cliflag.TLSCipherPossibleValues(), report.Quote(v.Text())

		if !slices.Contains(known, v.Text()) {
			c.fail(report.BadChoice, v, "%s is not a cipher suite", name).Suggest(v.Text(), known)
		} else if slices.Contains(cliflag.InsecureTLSCipherNames(), v.Text()) {
			c.Warnf(report.InsecureCipher, v.Path, "%s is insecure", name).Hintf("remove it")
		}
	}

	if version := c.Get("tlsMinVersion"); used(suites) && version.Text() == "VersionTLS13" {
		c.ignored(suites, "has no effect while tlsMinVersion is %s: the suites of TLS 1.3 are fixed", shown(version)).
			Hintf("remove it, or set tlsMinVersion to VersionTLS12")
	}
}

func checkListeners(c checker) {
	if v := c.Get("address"); v.Set() && setting.ParseIP(v.Text()) == nil {
		c.fail(report.BadValue, v, "%s is not an IP address", report.Quote(v.Text()))
	}

	for _, v := range c.Get("clusterDNS").Items() {
		if setting.ParseIP(v.Text()) == nil {
			c.ignored(v, "%s is not an IP address, so the kubelet drops it", report.Quote(v.Text()))
		}
	}

	taken := map[int64]setting.Value{}

	for _, field := range []string{"port", "healthzPort", "readOnlyPort"} {
		v := c.Get(field)
		if other, clash := taken[v.Int()]; clash && used(v) {
			c.conflict(v, other, "%s and %s are both %d", other.Name, v.Name, v.Int())
		}

		taken[v.Int()] = v
	}
}

func checkNodeIP(c checker) {
	v := c.Flag("node-ip")
	if v.Text() == "" || !fromUser(v) { // an empty value leaves the choice to the kubelet or the cloud provider
		return
	}

	var ips []net.IP

	for text := range strings.SplitSeq(v.Text(), ",") {
		if ip := setting.ParseIP(strings.TrimSpace(text)); ip != nil {
			ips = append(ips, ip)
		} else {
			c.ignored(v, "%s is not an IP address, so the kubelet drops it", report.Quote(text)).
				Hintf("to choose by subnet, use machine.kubelet.nodeIP.validSubnets")
		}
	}

	switch {
	case len(ips) < 2:
	case len(ips) > 2 || netutils.IsIPv4(ips[0]) == netutils.IsIPv4(ips[1]) || slices.ContainsFunc(ips, net.IP.IsUnspecified):
		c.fail(report.BadValue, v, "must be one address, or an IPv4 and an IPv6 address of which neither is 0.0.0.0 or ::")
	case !c.AllowsTwoNodeIPs():
		c.fail(report.Conflict, v, "kubelet %s accepts only one address with this cloud provider", c.Release)
	}
}

func checkCloudProvider(c checker) {
	v := c.Flag("cloud-provider")
	if !used(v) {
		return
	}

	choices := []string{"external"}
	if !c.since(29) || !c.since(31) && c.GateOff("DisableCloudProviders") {
		choices = append(choices, "aws", "azure", "gce", "openstack", "vsphere")
	}

	c.oneOf(v, v.Text(), choices)
}
