package node

import (
	"bytes"
	"errors"
	"path/filepath"
	"strconv"
	"unicode/utf8"

	"github.com/spf13/cobra"

	keelsonv1 "github.com/keelson-project/keelson/api/keelson/v1"
	"github.com/keelson-project/keelson/internal/cli/offline"
	"github.com/keelson-project/keelson/internal/cli/term"
	"github.com/keelson-project/keelson/pkg/machineconfig"
)

func apply(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "apply [-f CONFIG]",
		Short: "Apply a config, or the node's own config directory",
		Long: "Apply a config as one new revision. Without -f, the node reads its own config directory.\n" +
			"If the kubelet on the host was upgraded, the new one replaces the pinned kubelet." + exitHelp,
		Example: "  keelson apply\n  keelson apply -f ./node-a --dry-run\n  keelson apply -f worker.yaml --try 5m",
		Args:    cobra.NoArgs,
	}
	file := command.Flags().StringP("file", "f", "", "the `CONFIG`: a directory replaces the base config and all patches; a file or - replaces only the base config")

	return changeCommand(t, c, command, func(request *keelsonv1.ApplyRequest, _ []string) error {
		if !command.Flags().Changed("file") {
			return nil
		} else if *file == "" {
			return term.Usagef("-f is empty; name a config, or omit -f to apply the node's own config directory")
		}

		layers, err := offline.ReadConfig(t, *file)
		if err != nil {
			return err
		} else if len(bytes.TrimSpace(layers[0].Data)) == 0 {
			return errors.New(layers[0].Name + " is empty, so nothing was sent; check the export or template that wrote it")
		}

		config := &keelsonv1.Config{Base: layers[0].Data, KeepPatches: !offline.IsDir(*file)}
		for _, patch := range layers[1:] {
			config.Patches = append(config.Patches, &keelsonv1.File{Name: filepath.Base(patch.Name), Content: patch.Data})
		}

		request.Change = &keelsonv1.ApplyRequest_Config{Config: config}

		return nil
	})
}

func patch(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:     "patch --name NAME (-p PATCH | --delete)",
		Short:   "Write or delete one of the node's patches",
		Long:    "Write or delete patches/NAME.yaml, on top of the active revision." + exitHelp,
		Example: "  keelson patch --name pods -p 'machine: {kubelet: {extraConfig: {maxPods: 200}}}'\n  keelson patch --name pods --delete",
		Args:    cobra.NoArgs,
	}
	name := command.Flags().String("name", "", "the patch's `NAME`; patches apply in the order of their names")
	arguments := command.Flags().StringArrayP("patch", "p", nil, "a `PATCH`: @FILE, a file, a directory, - or inline YAML; can be repeated")
	remove := command.Flags().Bool("delete", false, "delete the patch")

	return changeCommand(t, c, command, func(request *keelsonv1.ApplyRequest, _ []string) error {
		if *name == "" || *remove == (len(*arguments) > 0) {
			return term.Usagef("give --name, and either -p or --delete")
		} else if !utf8.ValidString(*name) {
			return term.Usagef("--name is not UTF-8")
		}

		layers, err := offline.ReadPatches(t, *arguments)
		if err != nil {
			return err
		}

		content, err := concatenate(layers)
		if err == nil && !*remove && len(bytes.TrimSpace(content)) == 0 {
			err = errors.New("the patch is empty; to remove one, use --delete")
		}

		request.Change = &keelsonv1.ApplyRequest_Patch{Patch: &keelsonv1.Patch{Name: *name, Content: content, Delete: *remove}}

		return err
	})
}

// concatenate combines several patches into one file, as separate YAML documents.
func concatenate(layers []machineconfig.Layer) ([]byte, error) {
	if len(layers) == 1 {
		return layers[0].Data, nil
	}

	var texts [][]byte

	for _, layer := range layers {
		if !utf8.Valid(layer.Data) || bytes.ContainsRune(layer.Data, 0) {
			return nil, errors.New(layer.Name + " is not UTF-8, so it cannot share a file with other patches; give it its own --name")
		}

		texts = append(texts, append(bytes.TrimSuffix(bytes.TrimPrefix(layer.Data, []byte("\ufeff")), []byte("\n")), '\n'))
	}

	return bytes.Join(texts, []byte("---\n")), nil
}

func rollback(t *term.Term, c *Connection) *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback [REVISION]",
		Short: "Roll back to an earlier revision's files and kubelet",
		Long: "Create a new revision with the files and kubelet of an earlier one. The default is the revision before the active one.\n" +
			"During a --try, this rolls back immediately." + exitHelp,
		Args: cobra.MaximumNArgs(1),
	}

	return changeCommand(t, c, command, func(request *keelsonv1.ApplyRequest, args []string) error {
		numbers, err := revisionNumbers(args)
		request.Change = &keelsonv1.ApplyRequest_Rollback{Rollback: &keelsonv1.Rollback{Revision: append(numbers, 0)[0]}}

		return err
	})
}

func revisionNumbers(args []string) (numbers []uint32, _ error) {
	for _, arg := range args {
		number, err := strconv.ParseUint(arg, 10, 32)
		if err != nil || number == 0 {
			return nil, term.Usagef("%q is not a revision number; `keelson history` lists them", arg)
		}

		numbers = append(numbers, uint32(number))
	}

	return numbers, nil
}
