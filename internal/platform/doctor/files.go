package doctor

import (
	"path"
	"strconv"

	"github.com/keelson-project/keelson/internal/plan"
)

func (e *exam) resolver() verdict {
	name := e.settings.ResolverConfig
	if name == nil || *name == "" {
		return ok("resolvConf is empty, so pods get none of the host's servers")
	}

	text, err := e.read(e.onHost(*name))

	return judgeResolver(e.onHost(*name), text, err)
}

func judgeResolver(name, text string, err error) verdict {
	if absent(err) {
		return obstacle(hostConfig("resolvConf"), "%s does not exist, and no pod starts without it", name).
			fix("make the file, or set HostConfig.resolvConf to another")
	} else if err != nil {
		return unknown(err)
	}

	if plan.NamesRemoteServer(text) {
		return ok("%s names a server beyond loopback", name)
	}

	return warning("%s names no server that pods can reach", name).
		fix("set HostConfig.resolvConf to a file that does, such as systemd-resolved's %s", plan.UpstreamResolvConf)
}

// namedFile is one that a setting names.
type namedFile struct {
	file

	key []string
}

func (e *exam) tlsFiles() verdict {
	var files []namedFile

	for _, given := range []struct{ flag, field, name string }{
		{"tls-cert-file", "tlsCertFile", e.settings.TLSCertFile}, {"tls-private-key-file", "tlsPrivateKeyFile", e.settings.TLSPrivateKeyFile},
	} {
		// A flag's path starts from the kubelet's working directory.
		if e.launch.HasFlag(given.flag) && given.name != "" {
			given.name = path.Join("/", given.name)
		}

		if given.name != "" && isTrue(e.settings.EnableServer) {
			files = append(files, namedFile{e.stat(e.onHost(given.name)), e.launch.Key(given.flag, given.field)})
		}
	}

	return judgeTLSFiles(files)
}

func judgeTLSFiles(files []namedFile) verdict {
	if len(files) == 0 {
		return ok("the config names no serving certificate of its own")
	}

	var v verdict

	for _, f := range files {
		if absent(f.err) {
			v = append(v, obstacle(f.key, "%s does not exist", f.name).
				fix("put the file there, or remove tlsCertFile and tlsPrivateKeyFile to have a pair made")...)
		} else if f.err != nil {
			v = append(v, unknown(f.err)...)
		}
	}

	return v.orOK("the serving certificate and its key exist")
}

func (e *exam) providers() verdict {
	var config struct{ Providers []struct{ Name string } }
	if err := e.Spec.CredentialProviderConfig.Decode(&config); err != nil {
		return unknown(err)
	}

	dir := e.launch.Flag("image-credential-provider-bin-dir")
	programs := make([]file, len(config.Providers))

	for i, provider := range config.Providers {
		programs[i] = e.stat(e.onHost(path.Join(dir, provider.Name)))
	}

	// The host's directory hides the image's only if there is one.
	return judgeProviders(programs, e.runsImage() && !e.exists(e.onHost(dir)))
}

func judgeProviders(programs []file, maybeInImage bool) verdict {
	const install = "install the provider there, or set HostConfig.credentialProviderBinDir"

	if len(programs) == 0 {
		return ok("the config names none")
	}

	var v verdict

	for i, program := range programs {
		key := []string{"machine", "kubelet", "credentialProviderConfig", "providers", strconv.Itoa(i), "name"}

		switch {
		case program.runs():
		case absent(program.err) && maybeInImage:
			v = append(v, warning("%s does not exist, so the kubelet stops unless its image has it", program.name).fix(install)...)
		case absent(program.err):
			v = append(v, obstacle(key, "%s does not exist", program.name).fix(install)...)
		case program.err != nil:
			v = append(v, unknown(program.err)...)
		default:
			v = append(v, obstacle(key, "%s is not an executable file", program.name).fix("run `chmod +x %s`", program.name)...)
		}
	}

	return v.orOK("each provider has its binary")
}
