package command

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/pannier-io/pannier/agent/setup"
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/shell"
)

var clusterInit = &spec{
	name:    "cluster init",
	summary: "Set up the first server of a secured cluster",
	about: `It writes DIR/pannier.hcl, with TLS and ACLs on, the cluster's authority, and DIR/admin.env, which a shell sources
		to be the cluster's operator. The cluster works as soon as this server runs; others follow with "cluster join".`,
	examples: []string{"cluster init -bind 10.0.0.1 -servers 3"},
	offline:  true,
	setup: func(f *flags) action {
		out, machine := f.output(), f.machine()
		var plan setup.Plan
		f.UintVar(&plan.Servers, "servers", 1, "Plan for `N` servers: dead ones are never removed below that number.")
		f.BoolVar(&plan.Recover, "recover", false, "Keep the authority and the token that are in DIR, for a cluster that has lost all its servers.")
		repository := f.String("repository", "", "With -recover, take the authority from the newest backup in the repository that `FILE` describes.")
		backup := f.String("backup", "", "With -repository, take it from the backup with this `ID`.")
		return func(c *call, _ []string) error {
			m, err := machine()
			if err != nil {
				return err
			}
			if plan.Servers == 0 {
				return usagef("-servers must be at least 1")
			}
			if *repository != "" && !plan.Recover || *backup != "" && *repository == "" {
				return usagef("-repository needs -recover, and -backup needs -repository")
			}
			if *repository != "" {
				_, contents, err := c.fetchStateBackup(*repository, *backup)
				if err != nil {
					return err
				}
				plan.Authority = &contents.Authority
			}
			result, err := setup.Init(m, plan)
			if err != nil {
				return err
			}
			return out.print(c, result, func() {
				c.printSetup(m, result)
				c.say("Then become its operator, and make a token for each further machine:")
				c.say("  . %s", shell.Quote(result.AdminFile))
				if *repository != "" {
					c.say("  %s", strings.TrimSpace(program+" operator backup restore "+shell.Quote(*repository)+" "+*backup))
				}
				if plan.Servers > 1 {
					c.say("  %s cluster token -server   # for each of the other %d servers", program, plan.Servers-1)
				}
				c.say("  %s cluster token           # for each client", program)
			})
		}
	},
}

var clusterToken = &spec{
	name:    "cluster token",
	summary: "Make a token with which a machine joins",
	about: `It prints the token, which names a server and pins the cluster's authority. A server's token is worth as much as a
		management token.`,
	examples: []string{"cluster token", "cluster token -server", "cluster token -uses 50 -ttl 1d"},
	setup: func(f *flags) action {
		out := f.output()
		server := f.Bool("server", false, "Make it for a server, not a client.")
		uses := f.Int("uses", 1, "Let `N` machines use it.")
		ttl := f.span("ttl", "Let it expire after `DURATION`, not an hour.")
		revoke := f.Bool("revoke-all", false, "Make none, and end all that have been made.")
		return func(c *call, _ []string) error {
			if *revoke {
				if err := c.api.RevokeJoinTokens(c.ctx); err != nil {
					return err
				}
				return out.print(c, struct{}{}, func() { c.say("No join token works any longer.") })
			}
			if *uses < 1 || f.given("ttl") && *ttl == 0 {
				return usagef("-uses and -ttl must be above zero")
			}
			token, err := c.api.CreateJoinToken(c.ctx, api.JoinTokenRequest{Server: *server, TTL: api.TTL(*ttl), Uses: *uses})
			if err != nil {
				return err
			}
			return out.print(c, token, func() {
				if c.out.columns > 0 {
					c.note("Until %s, run this on the new machine: %s cluster join -bind ITS-IP TOKEN", token.ExpirationTime.Local().Format(time.DateTime), program)
				}
				c.say("%s", token.Token)
			})
		}
	},
}

var clusterJoin = &spec{
	name:    "cluster join",
	args:    "TOKEN",
	summary: "Set up a client or a further server",
	about: `It gets a certificate from the cluster, and writes DIR/pannier.hcl. TOKEN is from "cluster token", or - for standard
		input. On a machine that has joined before, it replaces the certificate and keeps the data.`,
	examples: []string{"cluster join -bind 10.0.0.2 pannier1.eyJh…"},
	offline:  true,
	setup: func(f *flags) action {
		out, machine := f.output(), f.machine()
		return func(c *call, args []string) error {
			m, err := machine()
			text := []byte(args[0])
			if err == nil && args[0] == "-" {
				_, text, err = c.read("-")
			}
			if err != nil {
				return err
			}
			invitation, err := api.ParseInvitation(string(text))
			if err != nil {
				return err
			}
			result, err := setup.Join(c.ctx, m, invitation, ensureIdentity)
			if err != nil {
				return err
			}
			return out.print(c, result, func() { c.printSetup(m, result) })
		}
	},
}

// machine declares the flags that describe this machine, and returns what reads them.
func (f *flags) machine() func() (setup.Machine, error) {
	var m setup.Machine
	f.StringVar(&m.Dir, "dir", setup.PackagedDir, "Write the files to `DIR`.")
	f.StringVar(&m.DataDir, "data-dir", "", "Keep the agent's state in `DIR`. The default is data in -dir or, if that is in /etc, /var/lib/pannier.")
	f.StringVar(&m.Name, "name", "", "Call the agent `NAME`, not by the host name.")
	f.StringVar(&m.Datacenter, "dc", "", "Be in the datacenter `NAME`, not the leader's or dc1.")
	f.BoolVar(&m.NoClient, "no-client", false, "Run no tasks on this server.")
	f.Func("bind", "Listen on `IP`, where the other machines reach this one. Required.", func(text string) (err error) {
		if m.Bind, err = netip.ParseAddr(text); err != nil {
			return errors.New("it is not an IP address")
		}
		return nil
	})
	return func() (setup.Machine, error) {
		switch {
		case !m.Bind.IsValid():
			return m, usagef("give -bind, with the IP address at which the other machines reach this one")
		case m.Dir == "":
			return m, usagef("-dir is empty")
		}
		return m, nil
	}
}

func (c *call) printSetup(m setup.Machine, result setup.Result) {
	if result.SetAside != "" {
		c.warn("The agent's last file is now " + result.SetAside + ". Move any settings of your own from it to another .hcl file of that folder.")
	}
	start := program + " agent -config " + shell.Quote(m.Dir)
	if m.Dir == setup.PackagedDir {
		start = "systemctl enable pannier && systemctl restart pannier"
	}
	c.say("Wrote %s. Start the agent:", result.AgentFile)
	c.say("  %s", start)
}
