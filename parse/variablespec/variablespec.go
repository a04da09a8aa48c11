// Package variablespec reads the file of a variable, in HCL or JSON.
package variablespec

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
)

// Parse takes the file's name only for messages. JSON is as `var get -json` prints it.
func Parse(filename string, src []byte) (*api.Variable, error) {
	root, err := conf.Parse(filename, src)
	if err != nil {
		return nil, err
	}
	v := new(api.Variable)
	_, err = conf.Decoder{Strict: true, APINames: true}.Decode(root, v)
	return v, err
}
