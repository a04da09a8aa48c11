package convert

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/jobspec"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// These tests find the keys by walking api.Job and workload.Job, so a new key needs no line here.

// store converts a job without validating it, as a sample value need not make sense.
func store(given *api.Job) (*workload.Job, *findings) {
	top := block{findings: &findings{}}
	return top.job(given), top.findings
}

func mustStore(t *testing.T, given *api.Job) *workload.Job {
	t.Helper()
	job, found := store(given)
	must.NoError(t, errors.Join(found.errors...))
	return job
}

func storedKeys() []jobKey {
	return slices.DeleteFunc(allKeys(), func(k jobKey) bool { return !k.stored() })
}

func TestEveryKeyIsStoredAndShown(t *testing.T) {
	for _, k := range storedKeys() {
		t.Run(k.String(), func(t *testing.T) {
			without, changes := mustStore(t, k.jobWithout()), false
			for _, sample := range k.supportedSamples() {
				stored := mustStore(t, resend[api.Job](t, k.jobWith(sample)))
				changes = changes || !stored.SameSpec(without)

				shown := UnredactedAPIJob(stored)
				// A key that is inherited, or is an older spelling, is shown in another place.
				if value := k.valueIn(shown); value.IsValid() {
					must.Eq(t, sample.Interface(), value.Interface(), must.Sprint("replies show another value"))
				}
				must.Eq(t, stored, mustStore(t, resend[api.Job](t, shown)), must.Sprint("the job that replies show is not the same job"))
			}
			inherited := slices.ContainsFunc(k, func(f reflect.StructField) bool { return hasOption(f, "convert", "inherited") })
			must.True(t, changes || inherited, must.Sprint("the key is lost on its way to the store"))
		})
	}
}

func TestEveryKeyIsReadFromFiles(t *testing.T) {
	for _, k := range allKeys() {
		t.Run(k.String(), func(t *testing.T) {
			_, tagged := k.field().Tag.Lookup("hcl")
			must.True(t, tagged, must.Sprint("the field has no hcl tag"))
			for _, sample := range k.samples() {
				given := k.jobWith(sample)
				asJSON, err := json.Marshal(given)
				must.NoError(t, err)
				files := []string{string(asJSON)}
				if k.inHCL() {
					files = append(files, hclBlock("job", reflect.ValueOf(given)))
				}
				want, wantFound := store(given)
				for _, file := range files {
					parsed, err := jobspec.Parse("file", []byte(file), jobspec.Options{})
					must.NoError(t, err, must.Sprint(file))
					got, found := store(parsed)
					// In HCL, the label is the job's name too.
					if given.Name == nil {
						got.Name = want.Name
					}
					must.Eq(t, want, got, must.Sprint(file))
					must.Eq(t, wantFound.errors, found.errors, must.Sprint(file))
					must.Eq(t, wantFound.warnings, found.warnings, must.Sprint(file))
				}
			}
		})
	}
}

func TestEveryUnsupportedKeyIsReported(t *testing.T) {
	for _, k := range allKeys() {
		refused := hasTag(k.field(), "refused")
		if !refused && !hasTag(k.field(), "ignored") {
			continue
		}
		t.Run(k.String(), func(t *testing.T) {
			must.True(t, slices.ContainsFunc(k.samples(), func(sample reflect.Value) bool {
				_, found := store(resend[api.Job](t, k.jobWith(sample)))
				if !refused {
					return strings.Contains(strings.Join(found.warnings, "\n"), hclName(k.field()))
				}
				path := errs.PathOf(errors.Join(found.errors...))
				return len(path) == len(k) && path[len(k)-1].Name == hclName(k.field())
			}))
		})
	}
}

func TestEveryStoredFieldHasAKeyAndIsShown(t *testing.T) {
	reached := map[string]bool{"Job.TenantMountOptions": true} // it follows from the token, as Launch does from a dispatch
	for _, onlyOfUpdates := range []string{"ProgressDeadline", "Stagger", "AutoRevert", "AutoPromote", "Canary", "RevertData"} {
		reached["Job.Groups.Migrate."+onlyOfUpdates] = true
	}
	for _, k := range storedKeys() {
		for _, sample := range k.supportedSamples() {
			job := mustStore(t, k.jobWith(sample))
			eachStored("Job", reflect.ValueOf(job), func(path string, field reflect.StructField, value reflect.Value) bool {
				if blockOf(field.Type) != nil || reached[path] || value.IsZero() {
					return true
				}
				reached[path] = true
				before, kept := resend[api.Job](t, UnredactedAPIJob(job)), value.Interface()
				value.SetZero()
				must.NotEq(t, before, resend[api.Job](t, UnredactedAPIJob(job)), must.Sprintf("replies do not show %s", path))
				value.Set(reflect.ValueOf(kept))
				return true
			})
		}
	}
	for _, path := range storedPaths("Job", reflect.TypeFor[workload.Job]()) {
		must.True(t, reached[path] || strings.HasPrefix(path, "Job.Launch."), must.Sprintf("no key sets %s: add a field of that name in api, or remove its ignored or refused tag", path))
	}
}

// A default in such a field would have a cluster refuse every job during an upgrade, and restart every job after it.
func TestEveryFieldOfALaterFormatIsZeroUnlessGiven(t *testing.T) {
	for _, k := range storedKeys() {
		job := mustStore(t, k.emptyBlocks())
		eachStored("Job", reflect.ValueOf(job), func(path string, field reflect.StructField, value reflect.Value) bool {
			if !hasTag(field, "since") {
				return true
			}
			onlyIfGiven := blockOf(field.Type) != nil && field.Type.Kind() != reflect.Struct
			must.True(t, onlyIfGiven || value.IsZero(), must.Sprintf("%s is set in a job that does not give its key: let zero mean the default", path))
			return false
		})
	}
}

// eachStored visits the fields of a stored job, and goes into those for which visit says so.
func eachStored(path string, v reflect.Value, visit func(string, reflect.StructField, reflect.Value) bool) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Slice:
		for _, item := range v.Seq2() {
			eachStored(path, item, visit)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Tag.Get("change") != "none" && visit(path+"."+field.Name, field, value) {
				eachStored(path+"."+field.Name, value, visit)
			}
		}
	}
}

// storedPaths lists the values of a stored type that are part of what the user asks for.
func storedPaths(path string, t reflect.Type) (paths []string) {
	if blockOf(t) == nil {
		return []string{path}
	}
	for field := range blockOf(t).Fields() {
		if field.Tag.Get("change") != "none" {
			paths = append(paths, storedPaths(path+"."+field.Name, field.Type)...)
		}
	}
	return paths
}
