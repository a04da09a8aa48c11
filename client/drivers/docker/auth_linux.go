package docker

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/registry"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/driverconfig"
)

// Docker Hub has one name in images and another in files of logins.
const (
	hubDomain = "docker.io"
	hubServer = "https://index.docker.io/v1/"
)

// registryAuth returns the task's login, or else the agent's, or else "".
func registryAuth(ctx context.Context, agent drivers.DockerConfig, config *driverconfig.Container, domain string) (string, error) {
	login := registry.AuthConfig{Username: config.Auth.Username, Password: config.Auth.Password, ServerAddress: config.Auth.ServerAddress}
	if login.Username == "" && login.Password == "" {
		var err error
		if login, err = agentLogin(ctx, agent, domain); err != nil || login == (registry.AuthConfig{}) {
			return "", err
		}
	}
	return authconfig.Encode(login)
}

// loginFile is what `docker login` writes.
type loginFile struct {
	Auths       map[string]registry.AuthConfig
	CredHelpers map[string]string
	CredsStore  string
}

func agentLogin(ctx context.Context, agent drivers.DockerConfig, domain string) (registry.AuthConfig, error) {
	var file loginFile
	if agent.AuthConfig != "" {
		data, err := os.ReadFile(agent.AuthConfig)
		if err == nil {
			err = json.Unmarshal(data, &file)
		}
		if err != nil {
			return registry.AuthConfig{}, fmt.Errorf("read the logins in %s: %w", agent.AuthConfig, err)
		}
	}
	server := domain
	if domain == hubDomain {
		server = hubServer
	}
	for key, login := range file.Auths {
		if (hostOf(key) == domain || hostOf(key) == hostOf(server)) && login != (registry.AuthConfig{}) {
			return unpack(login, server)
		}
	}
	if helper := cmp.Or(file.CredHelpers[server], file.CredHelpers[domain], file.CredsStore, agent.AuthHelper); helper != "" {
		return askHelper(ctx, helper, server)
	}
	return registry.AuthConfig{}, nil
}

func hostOf(server string) string {
	host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
	return host
}

func unpack(login registry.AuthConfig, server string) (registry.AuthConfig, error) {
	if login.Auth != "" {
		pair, err := base64.StdEncoding.DecodeString(login.Auth)
		if err != nil {
			return login, fmt.Errorf("the login for %s: %w", server, err)
		}
		login.Username, login.Password, _ = strings.Cut(string(pair), ":")
	}
	login.Auth, login.ServerAddress = "", server
	return login, nil
}

func askHelper(ctx context.Context, helper, server string) (registry.AuthConfig, error) {
	command := exec.CommandContext(ctx, "docker-credential-"+helper, "get")
	command.Stdin = strings.NewReader(server)
	output, err := command.Output()
	// The helpers' protocol has no other sign for this.
	if err != nil && strings.HasPrefix(string(output), "credentials not found") {
		return registry.AuthConfig{}, nil
	}
	var answer struct{ Username, Secret string }
	if err == nil {
		err = json.Unmarshal(output, &answer)
	}
	if err != nil {
		return registry.AuthConfig{}, fmt.Errorf("ask docker-credential-%s for the login to %s: %w", helper, server, err)
	}
	if answer.Username == "<token>" {
		return registry.AuthConfig{IdentityToken: answer.Secret, ServerAddress: server}, nil
	}
	return registry.AuthConfig{Username: answer.Username, Password: answer.Secret, ServerAddress: server}, nil
}
