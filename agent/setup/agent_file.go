package setup

import (
	"bytes"
	"strconv"
	"text/template"
)

// fileHeader is how a file that this package wrote is known.
const fileHeader = "# Written by `pannier cluster`."

// clusterSettings are what an agent's file says of the cluster.
type clusterSettings struct {
	Region string
	// Servers is empty for the first one.
	Servers   []string
	MinQuorum uint
}

// A server has no bootstrap_expect, so one that has lost its data waits for the others.
var agentTemplate = template.Must(template.New(agentFile).Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(fileHeader + `
# Put settings of your own in another .hcl file of this folder, and give the agent the folder.
{{ with .Name -}}
name       = {{ quote . }}
{{ end -}}
region     = {{ quote .Region }}
datacenter = {{ quote .Datacenter }}
data_dir   = {{ quote .DataDir }}
bind_addr  = {{ quote .Bind.String }}
{{ if .Server }}
server {
  enabled = true
{{- with .Servers }}

  server_join {
    retry_join = {{ template "list" . }}
  }
{{- end }}
}
{{ with .MinQuorum }}
autopilot {
  min_quorum = {{ . }}
}
{{ end }}{{ end }}
client {
  enabled = {{ not .NoClient }}
{{- with .Servers }}
  servers = {{ template "list" . }}
{{- end }}
{{- if not .NoClient }}

  disk {
    dir = {{ quote .DiskDir }}
  }
{{- end }}
}

acl {
  enabled = true
}

tls {
  http        = true
  rpc         = true
  ca_file     = {{ quote .Authority }}
{{- if .Server }}
  ca_key_file = {{ quote .AuthorityKey }}
{{- end }}
  cert_file   = {{ quote .Certificate }}
  key_file    = {{ quote .Certificate }}
}
{{ define "list" }}[{{ range $i, $one := . }}{{ if $i }}, {{ end }}{{ quote $one }}{{ end }}]{{ end -}}
`))

func (m *Machine) agentText(cluster clusterSettings, server bool) ([]byte, error) {
	var text bytes.Buffer
	err := agentTemplate.Execute(&text, struct {
		*Machine
		clusterSettings
		Server                               bool
		Authority, AuthorityKey, Certificate string
	}{m, cluster, server, m.path(authorityFile), m.path(authorityKeyFile), m.path(certificateFile)})
	return text.Bytes(), err
}
