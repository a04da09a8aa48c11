package renderer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"text/template"
)

func (n Need) String() string {
	switch n.Source {
	case OneVariable:
		return fmt.Sprintf("variable %q in namespace %q", n.Name, n.Namespace)
	case VariablesByPrefix:
		return fmt.Sprintf("the variables under %q in namespace %q", n.Name, n.Namespace)
	case OneService:
		return fmt.Sprintf("service %q in namespace %q", n.Name, n.Namespace)
	case AllServices:
		return fmt.Sprintf("the services of namespace %q", n.Namespace)
	default:
		return fmt.Sprintf("file %q", n.Name)
	}
}

// A reading is one execution of a template, as its functions see it.
type reading struct {
	*Setup
	values  map[Need]Value
	used    map[Need]bool
	missing []string
}

// maxNeeds bounds what one template reads of the cluster. Each is a watch, of which a node has few thousand.
const maxNeeds = 256

// get reports whether the value is there. If not, the template's text is of no use.
func (r *reading) get(source Source, namespace, name string) (Value, bool) {
	need := Need{source, cmp.Or(namespace, r.Namespace), name}
	if r.used[need] = true; len(r.used) > maxNeeds {
		clear(r.used)
		r.missing = nil
		panic(fmt.Errorf("the template reads more than %d variables, services and files, which is the limit", maxNeeds)) // which text/template returns
	}
	value, known := r.values[need]
	if !known {
		r.missing = append(r.missing, need.String())
	} else if value.Problem != "" {
		r.missing = append(r.missing, need.String()+": "+value.Problem)
	}
	return value, known && value.Problem == ""
}

func (r *reading) await(format string, args ...any) {
	r.missing = append(r.missing, fmt.Sprintf(format, args...))
}

// parts splits a query as consul-template does. It refuses one for another region, and options that need a real Consul.
func (r *reading) parts(pattern *regexp.Regexp, query string) (map[string]string, error) {
	match, parts := pattern.FindStringSubmatch(query), map[string]string{}
	if match == nil && query != "" {
		return nil, fmt.Errorf("%.140q is not a valid query", query)
	}
	for i, part := range match {
		parts[pattern.SubexpNames()[i]] = part
	}
	switch {
	case parts["region"] != "" && parts["region"] != r.Region:
		return nil, fmt.Errorf("%.140q names another region than %q", query, r.Region)
	case parts["query"] != "":
		return nil, fmt.Errorf("%.140q has options that only a real Consul knows, and the node's agent file names none", query)
	}
	return parts, nil
}

// functions take the place of those of consul-template's that would reach what the task may not, or a server that there is not.
func (r *reading) functions() template.FuncMap {
	functions := template.FuncMap{
		"file":          r.file,
		"nomadService":  r.nomadService,
		"nomadServices": r.nomadServices,
		"nomadVar":      r.nomadVar, "nomadVarExists": r.nomadVarExists,
		"nomadVarList": r.nomadVarList(false), "nomadVarListSafe": r.nomadVarList(true),
	}
	if r.Consul.Address == "" {
		maps.Copy(functions, template.FuncMap{
			"service": r.service, "services": r.services, "node": r.node, "nodes": refusal("only a real Consul lists its nodes, and the node's agent file names none"),
			"datacenters": func(...bool) []string { return []string{r.Node.Datacenter} },
			"key":         r.key, "keyExists": r.keyExists, "keyOrDefault": r.keyOrDefault,
			"ls": r.keys(false, false), "safeLs": r.keys(false, true), "tree": r.keys(true, false), "safeTree": r.keys(true, true),
		})
	}
	if r.VaultToken == "" {
		for _, name := range []string{"secret", "secrets", "pkiCert"} {
			functions[name] = refusal("it reads Vault, and the task has no vault block")
		}
	}
	return functions
}

func refusal(why string) func(...string) (string, error) {
	return func(...string) (string, error) { return "", errors.New(why) }
}

func (r *reading) file(path string) string {
	if path == "" {
		return ""
	}
	value, _ := r.get(TaskFile, "", path)
	return value.Text
}
