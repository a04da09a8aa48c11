package agentconfig

import (
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

func TestABadValueNamesTheFileAndLineThatGaveIt(t *testing.T) {
	c := Default()
	for _, file := range [][2]string{
		{"a.hcl", `region = "eu"
datacenter = "east"
server {
  enabled = true
  storage {
    plugin "bad" {
      call_timeout = "0s"
    }
    plugin "good" { call_timeout = "1s" }
  }
}`},
		{"b.json", "{\"server\": {\"bootstrap_expect\": 1},\n\"region\": \"\"}"},
	} {
		_, err := c.merge(file[0], []byte(file[1]))
		must.NoError(t, err)
	}
	c.Datacenter = "*"
	c.SetByFlag("datacenter")
	_, err := c.Finish()
	must.Error(t, err)

	lines := strings.Split(err.Error(), "\n")
	want := []string{"data_dir is required", "b.json:2: region must ", "datacenter must ", `a.hcl:7: server.storage.plugin "bad": call_timeout `}
	must.Len(t, len(want), lines)
	for i, prefix := range want {
		must.StrHasPrefix(t, prefix, lines[i])
	}
}
