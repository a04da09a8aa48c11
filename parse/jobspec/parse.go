// Package jobspec reads job files, in HCL2 or JSON, into an api.Job. It applies
// no defaults and refuses no feature; package convert does both.
//
// A reference that only a node can resolve, such as ${node.datacenter} or
// ${NOMAD_TASK_DIR}, stays as it is written. The work that a file may ask for is
// bounded, so a server may parse what it is sent.
package jobspec

import (
	"cmp"
	"errors"
	"reflect"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
	"github.com/pannier-io/pannier/structs/errs"
)

// MaxSize is the most bytes that a file may have.
const MaxSize = conf.MaxSize

// Options gives values to a file's variables. Each source beats those above it.
type Options struct {
	// Environ is searched for NOMAD_VAR_name and, above that, PANNIER_VAR_name.
	Environ []string
	// VarFiles are the paths of files of name = value lines, or of JSON.
	VarFiles []string
	// VarText is the content of one more such file.
	VarText string
	// Vars are name=value pairs.
	Vars []string

	// AllowFiles lets the job's functions read this machine's files.
	AllowFiles bool
}

// Parse reads a job. The file's name is for messages, and for finding files beside it.
func Parse(filename string, src []byte, options Options) (*api.Job, error) {
	file, err := Read(filename, src, options)
	if err != nil {
		return nil, err
	}
	return file.Job, nil
}

// File is a job, and what is needed to tell where in its file something stands.
type File struct {
	Job     *api.Job
	body    *conf.Value
	decoder conf.Decoder
}

// Locate puts the file and line before each error that package convert found in the job.
func (f File) Locate(err error) error {
	return f.decoder.Locate(f.body, reflect.TypeFor[api.Job](), err)
}

// Read is Parse for a caller that goes on to check the job. If only some of its keys are at fault, it returns the rest along with the error.
func Read(filename string, src []byte, options Options) (File, error) {
	text, err := conf.Text(filename, src)
	if err != nil {
		return File{}, err
	}
	if conf.IsJSON(text) {
		return parseJSON(filename, text, options)
	}
	root, err := evaluate(filename, text, options)
	if err != nil {
		return File{}, err
	}
	job, err := decodeFile(root)
	return File{Job: job, body: root.Fields[0].Value}, err
}

// parseJSON reads the API's form of a job, bare or wrapped as in a request.
func parseJSON(filename string, text []byte, options Options) (File, error) {
	if len(options.Vars)+len(options.VarFiles)+len(options.VarText) > 0 {
		return File{}, errs.Errorf(errs.Invalid, "%s: a JSON job has no variables to set", filename)
	}
	root, err := conf.ParseJSON(filename, text)
	if err != nil {
		return File{}, err
	}
	if wrapped := root.GetAnyCase("Job"); wrapped != nil {
		root = wrapped
	}
	if root.GetAnyCase("ID") == nil && root.GetAnyCase("Name") == nil {
		return File{}, root.Pos.Errorf(`the job has no "ID"; a JSON job has the form that "pannier job inspect" prints`)
	}
	file := File{Job: &api.Job{}, body: root, decoder: conf.Decoder{APINames: true, Strict: true}}
	_, err = file.decoder.Decode(root, file.Job)
	return file, err
}

// decodeFile turns the evaluated job block, the one field of root, into a job.
func decodeFile(root *conf.Value) (*api.Job, error) {
	block := root.Fields[0]
	groupLoneTasks(block.Value)
	expandShorthands(block.Value)
	var file struct {
		Jobs []*api.Job `hcl:"job"`
	}
	inDrivers := checkDriverKeys(block.Value)
	_, err := conf.Decoder{Strict: true}.Decode(root, &file)
	if len(file.Jobs) == 0 {
		return nil, err
	}
	job := file.Jobs[0]
	if job.Name == nil {
		job.Name = &block.Labels[0]
	}
	for _, group := range job.TaskGroups {
		for _, network := range group.Networks {
			separateStaticPorts(&network.DynamicPorts, &network.ReservedPorts)
		}
		for _, task := range group.Tasks {
			for _, network := range cmp.Or(task.Resources, &api.Resources{}).Networks {
				separateStaticPorts(&network.DynamicPorts, &network.ReservedPorts)
			}
		}
	}
	return job, errors.Join(append([]error{err}, inDrivers...)...)
}
