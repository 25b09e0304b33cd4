package provision

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
)

// fetchRelease downloads a program from its project's official release into dir.
func (p *provisioner) fetchRelease(ctx context.Context, version, name, scratch, dir string) error {
	url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", p.releaseURL, version, runtime.GOARCH, name)
	sumURL := url + ".sha256"
	if name == talosctl {
		url = fmt.Sprintf("%s/v%s/talosctl-linux-%s", p.talosURL, version, runtime.GOARCH)
		sumURL = fmt.Sprintf("%s/v%s/sha256sum.txt", p.talosURL, version)
	}
	p.logf("Downloading %s %s from %s into %s", name, version, url, dir)

	var published strings.Builder
	if err := p.download(ctx, sumURL, &published); err != nil {
		return err
	}
	// A line holds only a checksum, or a checksum and a file name as sha256sum prints them.
	var want string
	for line := range strings.Lines(published.String()) {
		if words := strings.Fields(line); len(words) == 1 || len(words) == 2 && path.Base(words[1]) == path.Base(url) {
			want = words[0]
		}
	}

	file, err := os.OpenFile(filepath.Join(scratch, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(p.download(ctx, url, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("verify %s: its SHA-256 is %s, but the release says %.64q", url, got, want)
	}
	return publish(file.Name(), filepath.Join(dir, name))
}

func (p *provisioner) download(ctx context.Context, url string, to io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return fmt.Errorf("download %s: %w", url, err)
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return fmt.Errorf("download %s: %w", url, err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("download %s: %s", url, resp.Status)
	}
	if _, err := io.Copy(to, resp.Body); err != nil {
		return fmt.Errorf("download %s: %w", url, err)
	}
	return nil
}
