package jobspec

import (
	"encoding/json"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/structs/errs"
)

const computed = `variable "n" {
  type    = list(object({ a = number }))
  default = [{ a = 2 }]
  validation {
    condition     = length(var.n) > 0
    error_message = "Empty."
  }
}
locals { names = [for i in range(var.n[0].a) : "g${i}"] }
job "j" {
  constraint {
    attribute = "${attr.kernel.name}"
    regexp    = "^li(n|m)ux$"
  }
  constraint {
    attribute = "${attr.kernel.version}"
    version   = ">= 1.2, < 9"
  }
  spread {
    attribute = "${meta.rack}"
    target "a" { percent = 60 }
  }
  dynamic "group" {
    for_each = local.names
    labels   = [group.value]
    content {
      network {
        port "p" { static = 80 }
      }
      task "t" {
        driver = "docker"
        config {
          image   = "a/b:1"
          volumes = ["local/a:/b:ro"]
          ulimit { nofile = "1:2" }
          args = split(",", regex_replace("a-b", "(-)", ",$1"))
        }
        template {
          destination = "local/x"
          data        = <<-A
            %{ if true }{{ env "X" | toLower }}%{ endif }
          A
        }
      }
    }
  }
}
`

// FuzzParse takes any text the whole way of a job file, and checks that it is refused as invalid or can be shown again.
func FuzzParse(f *testing.F) {
	f.Add(database)
	f.Add(computed)
	for _, expression := range []string{
		`format("%s%5.2f", [for k, v in { a = 1 } : "${k}${node.class}"][0], 1e3 / 7)`,
		`jsonencode(merge(yamldecode("a: [1]"), jsondecode("{}"), zipmap(["b"], csvdecode("a\n1"))))`,
		`join("", flatten(setproduct(regexall("a+", "aa"), chunklist([1, 2], 1)[*][0])))`,
		`try(indent(2, substr(base64decode("YQ=="), 0, -1)), formatdate("YY", timeadd("2020-01-01T00:00:00Z", "1h")))`,
		`true ? parseint("ff", 16) % pow(2, 3) : element(slice([1, 2], 0, 1), -1)`,
	} {
		f.Add(jobWithMeta(expression))
	}
	f.Add(`{"Job": {"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "exec", "Config": {"command": "a", "args": [1]}}]}]}}`)
	f.Fuzz(func(t *testing.T, src string) {
		given, err := Parse("a.hcl", []byte(src), Options{})
		if err != nil {
			must.Eq(t, errs.Invalid, errs.ClassOf(err))
			must.StrHasPrefix(t, "a.hcl", err.Error())
			return
		}
		_, err = json.Marshal(given)
		must.NoError(t, err)
		job, _, err := convert.Job(given)
		if err != nil {
			must.Eq(t, errs.Invalid, errs.ClassOf(err))
			return
		}
		_, err = json.Marshal(convert.APIJob(job))
		must.NoError(t, err)
	})
}

// FuzzVariables gives any text as a file of variables, and as the value of a flag.
func FuzzVariables(f *testing.F) {
	const src = `variable "n" { default = 1 }
variable "s" { default = "a" }
variable "l" { default = [1] }
variable "m" {
  type    = map(object({ a = set(string), b = bool }))
  default = {}
}
job "j" {
  priority = var.n
  meta { all = jsonencode([var.s, var.l, var.m]) }
}`
	for _, seed := range []string{"n = 2\nl = [1, 2 * 3]\ns = \"${1}\"", `{"n": 1e2, "m": {"k": {"a": ["x"], "b": true}}}`, `m={k={a=[1],b=false}}`, "n=1.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, options := range []Options{{VarText: text}, {Vars: []string{text}}} {
			if _, err := Parse("a.hcl", []byte(src), options); err != nil {
				must.Eq(t, errs.Invalid, errs.ClassOf(err), must.Sprint(err))
			}
		}
	})
}
