package tmpl

import (
	"fmt"
	"path"
	"strconv"
	"strings"
)

var folders = strings.NewReplacer("${NOMAD_TASK_DIR}", "local", "${NOMAD_SECRETS_DIR}", "secrets", "${NOMAD_ALLOC_DIR}", "alloc")

// InTask spells the variables for the task's three folders as paths from its root.
func InTask(p string) string { return folders.Replace(p) }

// Destination returns a template's destination as a clean path inside the task's
// folder, where "alloc" stands for the folder that the group shares. Other ${…}
// are left alone, so check the result again after replacing them.
func Destination(destination string) (string, error) {
	clean := path.Clean(strings.TrimLeft(InTask(destination), "/"))
	if strings.HasPrefix(clean, "../alloc/") {
		clean = strings.TrimPrefix(clean, "../")
	}
	switch {
	case clean == ".." || strings.HasPrefix(clean, "../"):
		return "", fmt.Errorf("template destination %.140q leads out of the task's folder", destination)
	case clean == "." || clean == "local" || clean == "secrets" || clean == "alloc" || strings.ContainsRune(clean, 0):
		return "", fmt.Errorf("template destination %.140q does not name a file", destination)
	}
	return clean, nil
}

// ParseEnv reads the KEY=value lines of a template that has env = true. Its
// errors give a line's number and never its text, which may be a secret.
func ParseEnv(text string) (map[string]string, error) {
	env, number := map[string]string{}, 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		key, value, found := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		key = strings.TrimSpace(key)
		if !found || key == "" || strings.ContainsAny(key, " \t") || strings.ContainsRune(line, 0) {
			return nil, fmt.Errorf("line %d is not of the form KEY=value", number)
		}
		value, ok := envValue(strings.TrimSpace(value))
		if !ok {
			return nil, fmt.Errorf("line %d has a badly quoted value", number)
		}
		env[key] = value
	}
	return env, nil
}

func envValue(raw string) (value string, ok bool) {
	var rest string
	switch {
	case strings.HasPrefix(raw, `"`):
		quoted, err := strconv.QuotedPrefix(raw)
		if err != nil {
			return "", false
		}
		value, err = strconv.Unquote(quoted)
		rest, ok = raw[len(quoted):], err == nil
	case strings.HasPrefix(raw, "'"):
		value, rest, ok = strings.Cut(raw[1:], "'")
	default:
		value, _, _ = strings.Cut(raw, " #")
		return strings.TrimSpace(value), true
	}
	rest = strings.TrimSpace(rest)
	return value, ok && (rest == "" || rest[0] == '#')
}
