package redact

import (
	"context"
	"reflect"
	"slices"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/cosi-project/runtime/pkg/state"

	"github.com/keelson-project/keelson/internal/base/mask"
	"github.com/keelson-project/keelson/resources/k8s"
)

// Follow learns the secrets that the kubelet is given, until ctx ends.
func (r *Redactor) Follow(ctx context.Context, st state.CoreState) error {
	for ctx.Err() == nil {
		if err := r.follow(ctx, st); err != nil {
			return err
		}
	}

	return nil
}

// follow returns nil if its watch falls behind, so that Follow restarts it.
func (r *Redactor) follow(ctx context.Context, st state.CoreState) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	events := make(chan state.Event)

	for _, source := range []resource.Resource{
		k8s.NewKubeletConfig(k8s.KubeletConfigSpec{}), k8s.NewKubeletSpec(k8s.KubeletSpecSpec{}), k8s.NewKubeletSecrets(k8s.KubeletSecretsSpec{}),
	} {
		if err := st.Watch(ctx, source.Metadata(), events); err != nil {
			return err
		}
	}

	for {
		select {
		case <-ctx.Done():
			return nil
		case event := <-events:
			if event.Type == state.Errored {
				return nil
			} else if event.Type != state.Destroyed {
				r.Learn(event.Resource)
			}
		}
	}
}

// Learn remembers the secrets in a resource's settings.
func (r *Redactor) Learn(source resource.Resource) {
	var secrets []string

	rewrite(source, func(value reflect.Value, path []string) string {
		var plain, hidden any

		// The kubelet's environment is masked as a whole, but most of its values, such as "localhost", are also
		// ordinary words. Without the path, only those with a secret's name or form are learnt.
		if slices.Equal(path, []string{"env"}) {
			path = nil
		}

		plainText, hiddenText := hideSetting(value, path)
		if plainText != hiddenText && plainText.Decode(&plain) == nil && hiddenText.Decode(&hidden) == nil {
			secrets = append(secrets, mask.HiddenIn(plain, hidden)...)
		}

		return ""
	})

	r.remember(secrets)
}
