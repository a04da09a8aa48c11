package driverconfig

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestBadConfigNamesItsKey(t *testing.T) {
	for _, c := range []struct{ driver, config, want string }{
		{"java", `{}`, `driver "java" is not supported`},
		{"exec", ``, `"command" is required`},
		{"exec", `[1]`, `not an object`},
		{"exec", `{"command":"x","comand":"y"}`, `"comand" is unknown`},
		{"raw_exec", `{"command":{"a":1}}`, `"command"`},
		{"raw_exec", `{"command":"x","work_dir":"here"}`, `"work_dir"`},
		{"docker", `{"image":"x","load":"x.tar"}`, `"load" is unknown`},
		{"docker", `{"image":"x","port_map":[{"db":0}]}`, `"port_map.db"`},
		{"docker", `{"image":"x","oom_score_adj":-1}`, `"oom_score_adj"`},
		{"docker", `{"image":"x","network_aliases":["db"]}`, `"network_mode" must name a network`},
		{"podman", `{"image":"x","memory_swap":"much"}`, `"memory_swap"`},
		{"podman", `{"image":"x","work_dir":"/"}`, `"work_dir" is unknown`},
		{"docker", `{"image":"x","privileged":"perhaps"}`, `"privileged"`},
		{"docker", `{"image":"x","auth":["me"]}`, `"auth"`},
		{"docker", `{"image":"x","volumes":["/a"]}`, `"volumes"`},
		{"docker", `{"image":"x","dns_servers":["dns"]}`, `"dns_servers"`},
		{"docker", `{"image":"x","ulimit":[{"nofile":"many"}]}`, `"ulimit.nofile"`},
		{"docker", `{"image":"x","mount":[{"type":"bind","target":"/a"}]}`, `"mount[0].source" is required`},
		{"docker", `{"image":"x","mount":[{"target":"/a","bind_options":[{"z":1}]}]}`, `"mount[0].bind_options.z" is unknown`},
	} {
		must.ErrorContains(t, Validate(c.driver, []byte(c.config)), c.want)
	}
}

func TestScalarsBecomeTextAsWritten(t *testing.T) {
	p, err := DecodeProcess([]byte(`{"command":"x","args":[10000000000,true,1.5,"${A}"],"work_dir":"${NOMAD_TASK_DIR}"}`))
	must.NoError(t, err)
	must.Eq(t, []string{"10000000000", "true", "1.5", "${A}"}, p.Args)
}

func TestBlocksAndObjectsAreAlike(t *testing.T) {
	d, err := DecodeContainer(DriverDocker, []byte(`{"image":"x", "dns_servers":["${attr.unique.network.ip-address}"],
		"labels":[{"a":"1"},{"b":true}], "auth":[{"username":"me"}], "args":null,
		"mount":[{"type":"tmpfs","target":"/a","tmpfs_options":[{"size":1000}]}],
		"mounts":[{"type":"tmpfs","target":"/a","tmpfs_options":{"size":1000}}]}`))
	must.NoError(t, err)
	must.Eq(t, map[string]string{"a": "1", "b": "true"}, d.Labels)
	must.Eq(t, "me", d.Auth.Username)
	must.Eq(t, 1000, d.Mount[0].TmpfsOptions.Size)
	must.Eq(t, d.Mount, d.Mounts)
}
