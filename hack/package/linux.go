package main

import (
	"bytes"
	"crypto/md5"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/google/rpmpack"
)

const (
	summary     = "node agent that runs the kubelet from a machine config"
	description = "Keelson turns one machine config, plus patches, into a running kubelet.\nIt checks each change, and rolls back one that fails."
	licence     = "share/doc/keelson/LICENSE"
)

//go:embed service.sh
var serviceFunctions string

func script(lines string) string { return serviceFunctions + "\n" + lines + "\n" }

// packaged returns the files for /usr, where man pages are compressed.
func (b build) packaged() tree {
	files := tree{}

	for name, content := range b.at("/usr") {
		if strings.HasPrefix(name, "share/man/") {
			name, content = name+".gz", gzipped(content)
		}

		files[name] = content
	}

	return files
}

// Debian asks for an address, and the project has none: nobody can own one under .invalid.
const debControl = `Package: keelson
Version: %s
Architecture: %s
Maintainer: Keelson <keelson@packages.invalid>
Installed-Size: %d
Depends: systemd
Recommends: containerd | containerd.io
Section: admin
Priority: optional
Description: %s
 %s
`

// deb writes the format of deb(5): an ar archive of a version, the control files and the data.
func deb(b build) (string, []byte, error) {
	debian := strings.NewReplacer("zsh/site-functions", "zsh/vendor-completions", licence, "share/doc/keelson/copyright")
	files, data, size := b.packaged(), tree{"./": nil}, 0

	var sums []byte

	for _, name := range files.names() {
		target := "usr/" + debian.Replace(name)
		data["./"+target], size = files[name], size+len(files[name])
		sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(files[name]), target)

		for dir := path.Dir(target); dir != "."; dir = path.Dir(dir) {
			data["./"+dir+"/"] = nil
		}
	}

	// Whether the unit is enabled is a setting, which dpkg keeps until a purge.
	control, controlErr := tarGz(tree{
		"./control":  fmt.Appendf(nil, debControl, b.packageVersion(), b.arch, size>>10, summary, strings.ReplaceAll(description, "\n", "\n ")),
		"./md5sums":  sums,
		"./postinst": []byte(script(`if [ "$1" = configure ] && [ -z "$2" ]; then enable_unit; fi` + "\nstart_daemon")),
		"./prerm":    []byte(script(`if [ "$1" = remove ]; then stop_daemon; fi`)),
		"./postrm":   []byte(script(`case $1 in remove) reload_units ;; purge) disable_unit; reload_units ;; esac`)),
	}, b.date)
	payload, payloadErr := tarGz(data, b.date)

	archive := []byte("!<arch>\n")
	add := func(name string, content []byte) {
		archive = fmt.Appendf(archive, "%-16s%-12d%-6d%-6d%-8s%-10d`\n%s%s", name, b.date.Unix(), 0, 0, "100644", len(content), content, "\n"[:len(content)%2])
	}

	add("debian-binary", []byte("2.0\n"))
	add("control.tar.gz", control)
	add("data.tar.gz", payload)

	return fmt.Sprintf("keelson_%s_%s.deb", b.packageVersion(), b.arch), archive, errors.Join(controlErr, payloadErr)
}

func rpm(b build) (string, []byte, error) {
	arch := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[b.arch]
	name := fmt.Sprintf("keelson-%s-1.%s.rpm", b.packageVersion(), arch)

	pkg, err := rpmpack.NewRPM(rpmpack.RPMMetaData{
		Name: "keelson", Version: b.packageVersion(), Release: "1", Arch: arch, Summary: summary, Description: description,
		Licence: "Apache-2.0", BuildTime: b.date, Compressor: "gzip:6",
		Requires: rpmpack.Relations{{Name: "systemd"}}, Recommends: rpmpack.Relations{{Name: "containerd"}},
	})
	if err != nil {
		return name, nil, err
	}

	const directory = 0o40755

	date := uint32(b.date.Unix())
	pkg.AddFile(rpmpack.RPMFile{Name: "/usr/" + path.Dir(licence), Mode: directory, Owner: "root", Group: "root", MTime: date})

	for name, content := range b.packaged() {
		file := rpmpack.RPMFile{Name: "/usr/" + name, Body: content, Mode: uint(modeOf(name)), Owner: "root", Group: "root", MTime: date}
		if name == licence {
			file.Type = rpmpack.LicenceFile
		}

		pkg.AddFile(file)
	}

	// The argument is how many versions of the package there will be once this one's step is done.
	pkg.AddPostin(script(`if [ "$1" = 1 ]; then enable_unit; fi` + "\nstart_daemon"))
	pkg.AddPreun(script(`if [ "$1" = 0 ]; then stop_daemon; disable_unit; fi`))
	pkg.AddPostun(script("reload_units"))

	var archive bytes.Buffer

	err = pkg.Write(&archive)

	return name, archive.Bytes(), err
}
