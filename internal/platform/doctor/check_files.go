package doctor

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/keelson-project/keelson/internal/plan"
)

func checkResolvConf(c *checker) findings {
	const (
		maxSize    = 10 << 20
		useAnother = "set HostConfig.resolvConf to a file in the format of /etc/resolv.conf"
	)

	if ptr.Deref(c.Settings.ResolverConfig, "") == "" {
		return ok("resolvConf is empty, so pods do not inherit the host's name servers")
	}

	name, key := c.hostPath(*c.Settings.ResolverConfig), hostConfigKey("resolvConf")

	// Reading a pipe or a device could block, so the type is checked first.
	switch file, err := c.host.stat(name); {
	case isNotExist(err):
		return blocking(key, "%s does not exist, and pods cannot start without it", name).
			fix("create the file, or set HostConfig.resolvConf to another one")
	case err != nil:
		return unreadable(key, err, useAnother)
	case !file.Mode().IsRegular() && c.host.resolve(name) != os.DevNull:
		return blocking(key, "%s is not a regular file, so no pod can start", name).fix(useAnother)
	case file.Size() >= maxSize:
		return blocking(key, "%s is larger than the 10 MiB that the kubelet reads, so no pod can start", name).fix(useAnother)
	}

	switch text, err := c.host.read(name); {
	case err != nil:
		return unreadable(key, err, useAnother)
	case slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "nameserver" }):
		return blocking(key, "%s has a nameserver line with no address, so no pod can start", name).fix("complete or remove that line")
	case plan.NamesRemoteServer(text):
		return ok("%s lists a name server that is not on loopback", name)
	default:
		return warning("%s lists no name server that pods can reach", name).
			fix("set HostConfig.resolvConf to a file that does, such as systemd-resolved's %s", plan.UpstreamResolvConf)
	}
}

func checkTLSFiles(c *checker) findings {
	if !ptr.Deref(c.Settings.EnableServer, false) || c.Settings.TLSCertFile == "" && c.Settings.TLSPrivateKeyFile == "" {
		return ok("no custom serving certificate is in use")
	}

	return append(
		checkTLSFile(c, "tls-cert-file", "tlsCertFile", c.Settings.TLSCertFile),
		checkTLSFile(c, "tls-private-key-file", "tlsPrivateKeyFile", c.Settings.TLSPrivateKeyFile)...,
	).orOK("the serving certificate and its key exist")
}

func checkTLSFile(c *checker, flag, field, name string) findings {
	if name == "" {
		return nil
	} else if c.HasFlag(flag) {
		name = path.Join("/", name) // a flag's path is relative to the kubelet's working directory
	}

	if _, err := c.host.stat(c.hostPath(name)); isNotExist(err) {
		return blocking(c.Key(flag, field), "%s does not exist", c.hostPath(name)).
			fix("put the file there, or remove tlsCertFile and tlsPrivateKeyFile to let the kubelet create its own")
	} else if err != nil {
		return unreadable(c.Key(flag, field), err, "make it readable")
	}

	return nil
}

func checkCredentialProviders(c *checker) findings {
	const install = "install the provider there, or set HostConfig.credentialProviderBinDir"

	var config struct{ Providers []struct{ Name string } }
	if err := c.Spec.CredentialProviderConfig.Decode(&config); err != nil {
		return skippedBy(err)
	} else if len(config.Providers) == 0 {
		return ok("no credential providers are configured")
	}

	dir := c.Flag("image-credential-provider-bin-dir")

	var found findings

	for i, provider := range config.Providers {
		name := c.hostPath(path.Join(dir, provider.Name))
		key := []string{"machine", "kubelet", "credentialProviderConfig", "providers", strconv.Itoa(i), "name"}
		// The container runner falls back to the image's providers, except for one that an extra mount should supply.
		mayBeInImage := c.Spec.Binary == "" && c.Spec.Image != "" && name == path.Join(dir, provider.Name)

		switch file, err := c.host.stat(name); {
		case isNotExist(err) && mayBeInImage:
			found = append(found, warning("%s does not exist, so the kubelet exits unless its image contains all providers", name).fix(install)...)
		case isNotExist(err):
			found = append(found, blocking(key, "%s does not exist", name).fix(install)...)
		case err != nil:
			found = append(found, unreadable(key, err, "make it readable")...)
		case !isExecutable(file):
			found = append(found, blocking(key, "%s is not an executable file", name).fix("run `chmod +x %s`", name)...)
		}
	}

	return found.orOK("all provider binaries are installed")
}
