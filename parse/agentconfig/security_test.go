package agentconfig

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestAnAgentIsOpenOnlyIfItsFileSaysSo(t *testing.T) {
	const (
		server  = "server {\nenabled = true\nbootstrap_expect = 1\n}\n"
		joiner  = "server {\nenabled = true\nretry_join = [\"127.0.0.2\"]\n}\n"
		client  = "client {\nenabled = true\nservers = [\"10.0.0.9\"]\n}\n"
		network = "bind_addr = \"10.0.0.1\"\n"
		aclOn   = "acl { enabled = true }\n"
		aclOff  = "acl { enabled = false }\n"
		tlsOff  = "tls { http = false  rpc = false }\n"
		files   = "ca_file = \"a\"\ncert_file = \"b\"\nkey_file = \"c\"\n"
		tlsOn   = "tls {\nhttp = true\nrpc = true\n" + files + "}\n"
	)
	for name, c := range map[string]struct {
		text, refusal string
		privateRPC    bool
	}{
		"loopback":                  {text: server},
		"a client on loopback":      {text: client + aclOn},
		"secured":                   {text: server + network + aclOn + tlsOn},
		"trusted":                   {text: server + network + aclOff + tlsOff},
		"ACLs on a trusted network": {text: server + network + aclOn + tlsOff},
		"silent":                    {text: server + network, refusal: "nothing of acl.enabled or tls.rpc"},
		"a silent client":           {text: client + network, refusal: "nothing of acl.enabled or tls.rpc"},
		"empty blocks":              {text: server + network + "acl {}\ntls {}\n", refusal: "nothing of acl.enabled or tls.rpc"},
		"only ACLs":                 {text: server + network + aclOn, refusal: "nothing of tls.rpc"},
		"only TLS":                  {text: server + network + tlsOn, refusal: "nothing of acl.enabled,"},
		"only HTTPS":                {text: server + network + aclOn + "tls {\nhttp = true\n" + files + "}\n", refusal: "nothing of tls.rpc"},
		"only the RPC port":         {text: server + "addresses { rpc = \"10.0.0.1\" }\n", refusal: "10.0.0.1:4647"},
		"a second HTTP address":     {text: server + "addresses { http = \"127.0.0.1 10.0.0.1\" }\n", refusal: "10.0.0.1:4646"},
		"ACLs on a lone server":     {text: server + aclOn, privateRPC: true},
		"the same, by its word":     {text: server + aclOn + tlsOff},
		"ACLs among local servers":  {text: joiner + aclOn, refusal: "go round them"},
	} {
		t.Run(name, func(t *testing.T) {
			config := Default()
			_, err := config.merge("agent.hcl", []byte("data_dir = \"/data\"\n"+c.text))
			must.NoError(t, err)
			if _, err = config.Finish(); c.refusal == "" {
				must.NoError(t, err)
				must.Eq(t, c.privateRPC, config.TLS.PrivateRPC)
				return
			}
			for _, part := range []string{c.refusal, "pannier cluster init", "rpc = false"} {
				must.ErrorContains(t, err, part)
			}
		})
	}
}
