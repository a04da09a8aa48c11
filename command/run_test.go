package command

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/posener/complete"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
)

// withFakeAgent returns a shell whose agent is the handler.
func withFakeAgent(t *testing.T, handler http.HandlerFunc) terminal {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return terminal{t: t, environ: []string{"PANNIER_ADDR=" + server.URL}}
}

// replying returns a shell whose agent has one reply for each path.
func replying(t *testing.T, replies map[string]any) terminal {
	return withFakeAgent(t, func(w http.ResponseWriter, r *http.Request) {
		if reply, ok := replies[r.URL.Path]; ok {
			must.NoError(t, json.NewEncoder(w).Encode(reply))
		} else {
			http.NotFound(w, r)
		}
	})
}

func TestMistakesInTheCommandLineAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"volum":                          `did you mean "volume"`,
		"volume stauts":                  `did you mean "status"`,
		"volume status -stuk":            `did you mean "-stuck"`,
		"volume detach db":               "NODE is missing",
		"volume delete a b":              `unexpected argument "b"`,
		"volume delete ''":               "VOLUME is empty",
		"volume status -unused-for 3x":   "such as 90s, 12h or 30d",
		"volume status -unused-for 9e9d": "such as 90s, 12h or 30d",
		"volume status -stuck db":        "cannot go with VOLUME",
		"volume status -type nfs":        `the types are "csi" and "host"`,
		"volume status -t '{{'":          "template",
		"volume modify db":               "give KEY=VALUE",
		"volume modify db iops":          "KEY=VALUE",
		"volume expand db 10X":           "10X",
		"alloc exec 9d3e":                "COMMAND is missing",
		"alloc exec -e abc 9d3e sh":      "one character",
		"alloc exec -group g 9d3e sh -x": "only with -job",
		"alloc fs -n 1 -c 1 9d3e":        "not to both",
		"volume import":                  "-from is required",
		"node drain a":                   "give one of",
		"node drain -enable -monitor a":  "give one of",
		"node drain -enable":             "either NODE or -self",
		"tls cert create -server -cli":   "give one of",
	} {
		must.Eq(t, "", offline(t).fails(line, want).stdout)
	}
}

func TestABadSecretIsNotRepeated(t *testing.T) {
	must.StrNotContains(t, offline(t).fails("volume delete -secret hunter2 db", "KEY=VALUE").stderr, "hunter2")
	must.StrNotContains(t, offline(t).with("PANNIER_TOKEN=hunter2").ok("volume status -h"), "hunter2")
}

func TestFlagsBeatPannierVariablesWhichBeatNomads(t *testing.T) {
	s := withFakeAgent(t, func(w http.ResponseWriter, r *http.Request) {
		seen := []api.Namespace{{Name: r.Header.Get(api.HeaderToken)}}
		must.NoError(t, json.NewEncoder(w).Encode(seen))
	}).with("NOMAD_TOKEN=nomad")
	const list = "namespace list -t '{{(index . 0).Name}}'"
	must.Eq(t, "nomad", s.value(list))
	must.Eq(t, "pannier", s.with("PANNIER_TOKEN=pannier").value(list))
	must.Eq(t, "flag", s.with("PANNIER_TOKEN=pannier").value(list+" -token flag"))
}

func TestFlagsMayFollowArgumentsUpToADoubleDash(t *testing.T) {
	f := newFlags()
	name, on := f.String("name", "", ""), f.Bool("on", false, "")
	args, err := f.parse(words("a -name -x - --on b -- -on=false"))
	must.NoError(t, err)
	must.Eq(t, []string{"a", "-", "b", "-on=false"}, args)
	must.Eq(t, "-x", *name)
	must.True(t, *on)
}

func TestControlCharactersNeverReachTheOutput(t *testing.T) {
	const controls = "a\x1b[2J\r\nforged\u009b\u202e\x7fé"
	s := replying(t, map[string]any{"/v1/namespaces": []api.Namespace{{Name: controls}}})
	failing := withFakeAgent(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, controls+"\xff", http.StatusConflict) })
	table, asJSON := s.ok("namespace list", `\u001b[2J\u000d\nforged`, "é"), s.ok("namespace list -json")
	for _, text := range []string{table, asJSON, s.ok("namespace list -t '{{(index . 0).Name}}'"), failing.fails("namespace list").stderr} {
		must.False(t, strings.ContainsAny(text, "\x1b\r\u009b\u202e\x7f"), must.Sprintf("%q", text))
	}
	must.Eq(t, 2, strings.Count(table, "\n"))
	var back []api.Namespace
	must.NoError(t, json.Unmarshal([]byte(asJSON), &back))
	must.Eq(t, controls, back[0].Name)
}

func TestPrefixesNeedOneMatchOrAnExactOne(t *testing.T) {
	matches := []match{{id: "db"}, {id: "db2"}}
	m, err := pick("volume", "db", matches)
	must.NoError(t, err)
	must.Eq(t, "db", m.id)
	_, err = pick("volume", "d", matches)
	must.ErrorContains(t, err, "db2")
	_, err = pick("volume", "db", []match{{id: "db", namespace: "a"}, {id: "db", namespace: "b"}})
	must.ErrorContains(t, err, "more than one")
}

func TestCompletionOffersFlagsAndIDs(t *testing.T) {
	s := replying(t, map[string]any{"/v1/search": api.SearchReply{Matches: map[api.SearchContext][]string{api.SearchVolumes: {"db"}}}})
	b := &bound{spec: volumeDelete, ctx: t.Context(), env: Env{Environ: s.environ}}
	must.MapContainsKeys(t, b.AutocompleteFlags(), []string{"-when-unused", "-namespace"})
	must.Eq(t, []string{"db"}, b.AutocompleteArgs().Predict(complete.Args{Last: "d"}))
}

func TestProgressIsRedrawnOnATerminalAndPlainInAPipe(t *testing.T) {
	show := func(columns int) string {
		var text strings.Builder
		synctest.Test(t, func(t *testing.T) {
			c := &call{ctx: t.Context(), console: console{err: stream{raw: &text, columns: columns}}}
			c.startProgress("too quick to mention").stop()
			p := c.startProgress("first")
			time.Sleep(2 * time.Second)
			p.set("second, which is too long for the line")
			time.Sleep(time.Second)
			p.stop()
		})
		return text.String()
	}
	must.Eq(t, "first\nsecond, which is too long for the line\n", show(0))
	terminal := show(20)
	must.StrContains(t, terminal, "2s  second, which"+eraseLine)
	must.StrHasSuffix(t, eraseLine, terminal)
	must.StrNotContains(t, terminal, "\n")
}

func TestSpansKeepTwoUnits(t *testing.T) {
	for span, want := range map[time.Duration]string{
		-time.Second: "0s", 250 * time.Millisecond: "250ms", 61 * time.Second: "1m1s", 6 * time.Minute: "6m", 49*time.Hour + time.Minute: "2d1h",
	} {
		must.Eq(t, want, formatSpan(span))
	}
}

func TestVolumeInitWritesAValidFileOnce(t *testing.T) {
	s, dir := offline(t), t.TempDir()
	for name, flag := range map[string]string{"v.hcl": "", "v.json": "-json "} {
		path := filepath.Join(dir, name)
		s.ok("volume init " + flag + path)
		s.ok("volume validate "+path, "is valid")
		s.fails("volume init "+flag+path, "already exists")
	}
}

func TestVolumeValidateShowsNoSecret(t *testing.T) {
	spec := volumeText("db") + "secrets { password = \"hunter2\" }\nmount_options { mount_flags = [\"pass=hunter2\"] }"
	must.StrNotContains(t, offline(t).typing(spec).ok("volume validate -json -", `"password"`, `"PluginID": "local"`), "hunter2")
	offline(t).typing(volumeText("db")+`capacty_max = "1G"`).fails("volume validate -", "<stdin>:", "capacity_max")
}

func volumeText(id string) string {
	return `id = "` + id + `"
name = "` + id + `"
type = "csi"
plugin_id = "local"
capacity_min = "16MiB"
parameters { kind = "directory" }
capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}
`
}

func TestJobValidateNeedsNoAgent(t *testing.T) {
	job := func(extra string) terminal {
		return offline(t).typing(`variable "command" {}
job "j" {
  task "t" {
    driver = "exec"
    config { command = var.command }
    ` + extra + `
  }
}`)
	}
	job("").ok("job validate -var command=/bin/true -", "successful")
	job("").with("NOMAD_VAR_command=/bin/date").ok("job run -output -", "/bin/date")
	job("").fails("job validate -", "command")
	job("schedule {}").fails("job validate -var command=x -", "schedule")
	must.StrContains(t, job(`action "a" {}`).run("validate -var command=x -").stderr, "Warning: ")
	must.StrContains(t, job(`kill_timeout = "11m"`).run("validate -var command=x -").stderr, "kill_timeout = 11m0s is cut to 10m0s")
	must.Eq(t, "", job(`kill_timeout = "10m"`).run("validate -var command=x -").stderr)
}

func TestCertificatesAreNeverOverwrittenAndKeysArePrivate(t *testing.T) {
	t.Chdir(t.TempDir())
	s := offline(t)
	s.fails("tls cert create -server", "tls ca create")
	s.ok("tls ca create")
	s.fails("tls ca create", "already exists")
	s.ok("tls cert create -server -region eu", "eu-server-nomad.pem")
	for _, key := range []string{"nomad-agent-ca-key.pem", "eu-server-nomad-key.pem"} {
		info, err := os.Stat(key)
		must.NoError(t, err)
		must.Eq(t, 0o600, info.Mode().Perm())
	}
}

func TestAFailedBackupLeavesTheOldFile(t *testing.T) {
	path := writeFile(t, "backup.snap", "old")
	replying(t, map[string]any{"/v1/operator/snapshot": "no checksum"}).fails("operator snapshot save "+path, "damaged")
	must.FileContains(t, path, "old")
	files, err := os.ReadDir(filepath.Dir(path))
	must.NoError(t, err)
	must.Len(t, 1, files)
}

func TestAgentFlagsGoOverFilesOnlyIfGiven(t *testing.T) {
	path := writeFile(t, "a.hcl", "name = \"file\"\ndatacenter = \"file\"\nlog_json = true\nclient { meta { a = \"1\" } }")
	f := newFlags()
	options := f.agentOptions()
	_, err := f.parse(words("-dev -node flag -meta b=2 -retry-join 127.0.0.2 -config " + path))
	must.NoError(t, err)
	config, _, err := options.load()
	must.NoError(t, err)
	must.Eq(t, "flag", config.Name)
	must.Eq(t, "file", config.Datacenter)
	must.True(t, config.LogJSON)
	must.Eq(t, map[string]string{"a": "1", "b": "2"}, config.Client.Meta)
	must.Eq(t, []string{"127.0.0.2:4647"}, config.Server.Join)
}

func TestANodesNameBeatsAnothersIDPrefix(t *testing.T) {
	const prefixed, called = "db17c0de-0000", "4118047b-0000"
	s := replying(t, map[string]any{
		"/v1/nodes":          []api.NodeStub{{ID: prefixed, Name: "web"}, {ID: called, Name: "db"}},
		"/v1/node/" + called: api.NodeStub{ID: called},
	})
	must.Eq(t, called, s.value("node status -t {{.ID}} db"))
}

func TestADrainThatEndsBetweenTwoReadsNamesWhatItStopped(t *testing.T) {
	var allocReads atomic.Int32
	s := withFakeAgent(t, func(w http.ResponseWriter, r *http.Request) {
		var reply any = api.NodeStub{ID: "n1", Name: "one"}
		switch r.URL.Path {
		case "/v1/nodes":
			reply = []any{reply}
		case "/v1/node/n1/allocations":
			alloc := api.AllocStub{ID: "a1", DesiredStatus: "run", ClientStatus: "running"}
			if allocReads.Add(1) > 1 {
				alloc.DesiredStatus, alloc.ClientStatus = "stop", "complete"
			}
			reply = []any{alloc}
		}
		must.NoError(t, json.NewEncoder(w).Encode(reply))
	})
	s.ok("node drain -monitor one", "stopped", "Drain complete")
}
