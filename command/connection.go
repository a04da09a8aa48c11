package command

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"syscall"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/shell"
)

// call is one run of a command.
type call struct {
	console
	ctx context.Context
	env Env
	// api is nil for a command that works offline.
	api *api.Client
}

func (c *call) connect(config api.Config) (err error) {
	c.api, err = api.NewClient(config)
	return err
}

// in returns the same call, working in another namespace.
func (c *call) in(namespace string) *call {
	other := *c
	other.api = c.api.In(namespace)
	return &other
}

func (c *call) allNamespaces() bool { return c.api.Namespace() == api.AllNamespaces }

// suggest returns a command line about an object in the call's namespace.
func (c *call) suggest(command, id string) string {
	if namespace := c.api.Namespace(); namespace != "default" {
		command += " -namespace " + shell.Quote(namespace)
	}
	return fmt.Sprintf("%s %s %s", program, command, shell.Quote(id))
}

// connection holds the flags that every command that talks to an agent takes.
type connection struct {
	config              api.Config
	noColor, forceColor bool
}

// connection starts from the variables, so that the flags go over them.
func (f *flags) connection(env Env) *connection {
	c := &connection{config: api.ConfigFromEnv(env.lookup)}
	text := func(value *string, name, usage, variable string) {
		f.StringVar(value, name, *value, usage+" ($PANNIER_"+variable+")")
	}
	text(&c.config.Address, "address", "Talk to the agent at `URL`, not "+api.DefaultAddress+".", "ADDR")
	text(&c.config.Namespace, "namespace", "Work in the namespace `NAME`; '*' reads them all.", "NAMESPACE")
	text(&c.config.Region, "region", "Expect the cluster to be the region `NAME`.", "REGION")
	text(&c.config.Token, "token", "Use the ACL token with this `SECRET`.", "TOKEN")
	text(&c.config.TLS.CACert, "ca-cert", "Trust the authority in `FILE`.", "CACERT")
	text(&c.config.TLS.CAPath, "ca-path", "Trust the authorities in `DIR`.", "CAPATH")
	text(&c.config.TLS.ClientCert, "client-cert", "Show the certificate in `FILE`.", "CLIENT_CERT")
	text(&c.config.TLS.ClientKey, "client-key", "Read its key from `FILE`.", "CLIENT_KEY")
	text(&c.config.TLS.ServerName, "tls-server-name", "Expect `NAME` in the agent's certificate.", "TLS_SERVER_NAME")
	f.BoolVar(&c.config.TLS.SkipVerify, "tls-skip-verify", c.config.TLS.SkipVerify, "Accept any certificate. ($PANNIER_SKIP_VERIFY)")
	f.BoolVar(&c.noColor, "no-color", false, "Never use color. ($PANNIER_CLI_NO_COLOR)")
	f.BoolVar(&c.forceColor, "force-color", false, "Use color in a pipe too. ($PANNIER_CLI_FORCE_COLOR)")
	return c
}

func connectionFlags() *flags {
	f := newFlags()
	f.connection(Env{})
	return f
}

// color also works on nil, which stands for a command without these flags.
func (c *connection) color(env Env) colorMode {
	set := func(name string) bool { return cmp.Or(env.lookup("PANNIER_"+name), env.lookup("NOMAD_"+name)) != "" }
	switch given := deref(c); {
	case given.noColor || !given.forceColor && set("CLI_NO_COLOR"):
		return colorNever
	case given.forceColor || set("CLI_FORCE_COLOR"):
		return colorAlways
	}
	return colorAuto
}

// withAdvice adds the usual fix to the errors of a first attempt to reach a cluster.
func withAdvice(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w\nStart one with `pannier agent -dev`, or name yours in PANNIER_ADDR or -address", err)
	case untrusted:
		return fmt.Errorf("%w\nName the cluster's authority in PANNIER_CACERT or -ca-cert", err)
	case api.StatusOf(err) == http.StatusForbidden:
		return fmt.Errorf("%w\nThe token comes from PANNIER_TOKEN or -token; `pannier acl token self` shows its policies", err)
	}
	return err
}

func notFound(err error) bool { return api.StatusOf(err) == http.StatusNotFound }

// outcome prints what a write said of itself, below the line that says what was done.
func (c *call) outcome(o api.Outcome) {
	for _, change := range o.Changes {
		c.say("  %s", change)
	}
	c.warn(o.Warnings)
}
