// Package repositoryspec reads the file of a repository of backups, in HCL or JSON.
package repositoryspec

import (
	"reflect"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/parse/conf"
)

// Parse returns a valid spec, or an error with its line. The file's name is only for messages.
func Parse(filename string, src []byte) (*api.RepositorySpec, error) {
	root, err := conf.Parse(filename, src)
	if err != nil {
		return nil, err
	}
	spec, decoder := new(api.RepositorySpec), conf.Decoder{Strict: true}
	if _, err := decoder.Decode(root, spec); err != nil {
		return nil, err
	}
	if _, err := convert.Repository(spec); err != nil {
		return nil, decoder.Locate(root, reflect.TypeFor[api.RepositorySpec](), err)
	}
	return spec, nil
}
