package agentconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// Load merges files into base, in order, and returns it with any warnings. A
// folder stands for its .hcl and .json files in the order of their names. A
// later value replaces an earlier one; blocks, maps and lists of servers add up.
func Load(base *Config, paths ...string) (*Config, []string, error) {
	var warnings []string
	for _, path := range paths {
		files, err := FilesAt(path)
		if err != nil {
			return nil, nil, errs.Errorf(errs.Invalid, "reading the configuration: %v", err)
		}
		if len(files) == 0 {
			warnings = append(warnings, fmt.Sprintf("%s: the folder has no .hcl or .json file", path))
		}
		for _, file := range files {
			src, err := conf.ReadFile(file)
			if err != nil {
				return nil, nil, err
			}
			more, err := base.merge(file, src)
			if err != nil {
				return nil, nil, err
			}
			warnings = append(warnings, more...)
		}
	}
	return base, warnings, nil
}

func (c *Config) merge(file string, src []byte) ([]string, error) {
	root, err := conf.Parse(file, src)
	if err != nil {
		return nil, err
	}
	c.origins.files = append(c.origins.files, root)
	return conf.Decoder{Inapplicable: inapplicable, Ignored: c.origins.noteIgnored}.Decode(root, c)
}

// FilesAt returns the files that a path stands for.
func FilesAt(path string) ([]string, error) {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		// Editors keep their locks and drafts in hidden files.
		hidden := strings.HasPrefix(entry.Name(), ".")
		if !entry.IsDir() && !hidden && (extension == ".hcl" || extension == ".json") {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}
