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
	"path/filepath"
	"runtime"
	"strings"
)

// fetchRelease puts a program of the official release into dir, if its
// SHA-256 is the published one.
func (p *provisioner) fetchRelease(ctx context.Context, version, name, scratch, dir string) error {
	url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", p.releaseURL, version, runtime.GOARCH, name)
	var published strings.Builder
	if err := p.download(ctx, url+".sha256", &published); err != nil {
		return err
	}
	// The sum may be followed by a file name, as sha256sum prints it.
	want, _, _ := strings.Cut(strings.TrimSpace(published.String()), " ")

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
