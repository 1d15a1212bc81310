package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/earshot-audio/earshot/internal/files"
	"github.com/earshot-audio/earshot/internal/table"
	"github.com/earshot-audio/earshot/listen"
)

// A setting is a key of a configuration file. Most are flags, and have a value for each time that one would be given.
type setting struct {
	key    string
	values []string
	line   int
}

var repeatableKeys = []string{"only", "threshold", "references", "hold-time", "min-duration", "min-level"}

// A configTable is the top of a file, or one source.
type configTable struct {
	settings []setting
	line     int
}

// loadConfig prepares the sources of a TOML file. It changes to the file's directory, against which its paths
// are resolved.
func (c *listenCommand) loadConfig(cmd *cobra.Command, path string, args []string) (err error) {
	const maxBytes = 1 << 20
	if len(args) > 0 {
		return Usagef("--config names the sources, so give no other")
	}
	cmd.LocalNonPersistentFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "config" && flag.Name != "check" {
			err = Usagef("--%s has no effect here: put it in %s", flag.Name, path)
		}
	})
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := table.Read(file, maxBytes)
	if err != nil {
		return files.WrapError(path, err)
	}
	tables, err := parseConfig([]byte(text))
	if err == nil {
		err = os.Chdir(filepath.Dir(path))
	}
	for i := 1; i < len(tables) && err == nil; i++ {
		err = c.addSource(cmd, tables[0], tables[i])
	}
	return files.WrapError(path, err)
}

// parseConfig returns the top of the file, and then its sources.
func parseConfig(text []byte) ([]configTable, error) {
	// Only the decoder checks all of TOML's rules, and only the parser keeps lines.
	if err := toml.Unmarshal(text, new(map[string]any)); err != nil {
		line := 0
		if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = decodeErr.Position()
		}
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	var parser unstable.Parser
	tables := []configTable{{}}
	for parser.Reset(text); parser.NextExpression(); {
		node := parser.Expression()
		keys, raw := readKeys(node)
		line, last := parser.Shape(raw).Start.Line, &tables[len(tables)-1]
		switch {
		case node.Kind == unstable.KeyValue:
			last.settings = append(last.settings,
				setting{strings.ReplaceAll(keys[0], "_", "-"), listValues(keys[1:], node.Value()), line})
		case node.Kind == unstable.ArrayTable && slices.Equal(keys, []string{"source"}):
			tables = append(tables, configTable{line: line})
		default:
			return nil, fmt.Errorf("line %d: the only table is [[source]]; for classes, write threshold = {dog = 0.7}",
				line)
		}
	}
	if len(tables) == 1 {
		return nil, errors.New("there is no [[source]]")
	}
	return tables, parser.Error()
}

func readKeys(node *unstable.Node) (keys []string, last unstable.Range) {
	for iterator := node.Key(); iterator.Next(); {
		keys, last = append(keys, string(iterator.Node().Data)), iterator.Node().Raw
	}
	return keys, last
}

// listValues flattens an array to its elements, and a table to CLASS=VALUE.
func listValues(prefixes []string, node *unstable.Node) (values []string) {
	switch node.Kind {
	case unstable.KeyValue:
		keys, _ := readKeys(node)
		return listValues(slices.Concat(prefixes, keys), node.Value())
	case unstable.Array, unstable.InlineTable:
		for children := node.Children(); children.Next(); {
			values = append(values, listValues(prefixes, children.Node())...)
		}
		return values
	default:
		return []string{strings.Join(append(slices.Clone(prefixes), string(node.Data)), "=")}
	}
}

// addSource takes the settings at the top of the file, unless the source has its own.
func (c *listenCommand) addSource(cmd *cobra.Command, top, own configTable) error {
	hasKey := func(key string) func(setting) bool { return func(s setting) bool { return s.key == key } }
	inherited := slices.DeleteFunc(slices.Clone(top.settings),
		func(s setting) bool { return slices.ContainsFunc(own.settings, hasKey(s.key)) })
	settings, source := slices.Concat(inherited, own.settings), c.newSource(new(cobra.Command))
	source.isPrivate = true
	for _, s := range settings {
		if len(s.values) != 1 && !slices.Contains(repeatableKeys, s.key) {
			return fmt.Errorf("line %d: %s takes one value", s.line, s.key)
		}
		for _, value := range s.values {
			if err := source.applySetting(s.key, value); err != nil {
				return fmt.Errorf("line %d: %w", s.line, err)
			}
		}
	}
	if !slices.ContainsFunc(settings, hasKey("url")) {
		return fmt.Errorf("line %d: the source has no url", own.line)
	}
	for key, address := range map[string]string{"password": source.address, "mqtt-password": source.brokerURL} {
		isPassword := func(s setting) bool { return strings.TrimSuffix(s.key, "-env") == key }
		if i := slices.IndexFunc(settings, isPassword); i >= 0 && strings.Contains(address, "://") &&
			!strings.Contains(address, "@") {
			return fmt.Errorf("line %d: %s needs a URL with a user, as in scheme://user@host", settings[i].line, key)
		}
	}
	err := source.prepare(cmd.Context())
	if slices.ContainsFunc(c.sources, func(other *listenSource) bool { return other.getName() == source.getName() }) {
		err = flagError{fmt.Errorf("two sources have the name %q", source.getName()), "name"}
	}
	if err == nil && source.live == nil && source.address != stdioPath {
		if _, statErr := os.Stat(source.address); statErr != nil {
			err = flagError{statErr, "url"}
		}
	}
	if err != nil {
		return fmt.Errorf("line %d: %s", findLine(settings, err, own.line), err.Error())
	}
	c.sources = append(c.sources, source)
	return nil
}

// findLine returns that of the setting that an error concerns.
func findLine(settings []setting, err error, fallback int) int {
	flagErr, _ := errors.AsType[flagError](err)
	labelErr, isLabel := errors.AsType[*listen.LabelError](err)
	for _, s := range settings {
		hasLabel := func(value string) bool {
			class, _, _ := strings.Cut(value, "=")
			return isLabel && slices.Contains(strings.Split(class, ","), labelErr.Label)
		}
		if s.key == flagErr.name || strings.HasPrefix(err.Error(), "--"+s.key+" ") ||
			slices.ContainsFunc(s.values, hasLabel) {
			return s.line
		}
	}
	return fallback
}

func (s *listenSource) applySetting(key, value string) error {
	if key, isVariable := strings.CutSuffix(key, "-env"); isVariable {
		if text, isSet := os.LookupEnv(value); isSet {
			return s.applySetting(key, text)
		}
		return fmt.Errorf("the environment has no variable %q", value)
	}
	field := map[string]*string{"url": &s.address, "password": &s.password, "mqtt-password": &s.brokerPassword}[key]
	if field != nil {
		*field = value
		return nil
	}
	if s.cmd.Flags().Lookup(key) == nil {
		return fmt.Errorf("there is no setting %q; besides url, password and mqtt-password, "+
			"they are the flags of listen", key)
	}
	return s.cmd.Flags().Set(key, value)
}
