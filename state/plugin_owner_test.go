package state

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func pluginJob(caller structs.Caller, namespace string, id structs.PluginID) *RegisterJob {
	task := &workload.Task{Plugin: &workload.PluginConfig{ID: id, Type: structs.PluginController}}
	job := &workload.Job{Namespace: namespace, ID: "plugin", Groups: []*workload.Group{{Name: "group", Tasks: []*workload.Task{task}}}}
	return &RegisterJob{Job: job, Eval: &workload.Evaluation{ID: "run"}, Caller: caller}
}

func (f *fixture) purgePluginJob(namespace string) {
	f.do(&StopJob{Job: structs.JobKey{Namespace: namespace, ID: "plugin"}, Purge: true, Eval: &workload.Evaluation{ID: "stop"}})
}

// placePlugin gives the namespace's plugin job an allocation on node a, which is named as the namespace.
func (f *fixture) placePlugin(namespace string) {
	job := f.snap().Job(structs.JobKey{Namespace: namespace, ID: "plugin"})
	alloc := &workload.Allocation{ID: structs.AllocID(namespace), Namespace: namespace, JobID: job.ID, GroupName: "group", Node: "a"}
	f.do(&Plan{Job: job.Key(), JobIndex: job.ModifyIndex, Place: []*workload.Allocation{alloc}})
}

// getsCalls has node c list a controller of "ebs", and reports whether that would be called.
func (f *fixture) getsCalls(alloc structs.AllocID, namespace string) bool {
	f.do(&RegisterNode{Node: "c", Plugins: []*structs.PluginInstance{{
		Plugin: "ebs", Role: structs.PluginController, Alloc: alloc, Namespace: namespace, Healthy: true, Controller: &structs.ControllerInfo{},
	}}})
	must.False(f.t, f.snap().PluginsOutdated("c", f.now()))
	return firstOf(f.snap().HealthyControllers("ebs")) != nil
}

func (f *fixture) now() time.Time { return time.Unix(int64(f.index), 0) }

func TestAPluginIDBelongsToWhoeverBroughtIt(t *testing.T) {
	f := newFixture(t)
	f.refused(pluginJob(tenant, "other", "disks"), errs.Denied, "an agent's file")
	f.do(pluginJob(tenant, "other", "ebs"))
	f.do(pluginJob(tenant, "other", "ebs"))
	f.refused(pluginJob(tenant, "default", "ebs"), errs.Denied, "another namespace")
	f.refused(pluginJob(operator, "default", "ebs"), errs.Conflict, `namespace "other", which runs it`)

	must.False(t, f.getsCalls("", ""), must.Sprint("an agent's file is not mixed with a team's plugin"))
	must.False(t, f.getsCalls("collected", "default"))
	must.Nil(t, f.snap().Plugin("ebs").Controller)
	must.True(t, f.getsCalls("collected", "other"))
	f.placePlugin("other")
	must.True(t, f.getsCalls("other", ""))
}

func TestAnOperatorSharesAPluginID(t *testing.T) {
	f := newFixture(t)
	f.do(pluginJob(tenant, "other", "ebs"))
	must.False(t, f.getsCalls("", ""))
	f.do(pluginJob(operator, "other", "ebs"))
	must.True(t, f.snap().PluginsOutdated("c", f.now()))
	must.True(t, f.getsCalls("", ""))
	f.do(pluginJob(operator, "default", "ebs"))
	f.do(pluginJob(tenant, "default", "ebs"))
	f.do(pluginJob(tenant, "other", "ebs"))
}

func TestAnOperatorHandsAPluginIDOverOnceItHasStopped(t *testing.T) {
	f := newFixture(t)
	f.do(pluginJob(tenant, "other", "ebs"))
	f.placePlugin("other")
	f.purgePluginJob("other")
	f.refused(pluginJob(operator, "default", "ebs"), errs.Conflict, "stop that job first")
	must.True(t, f.getsCalls("other", "other"))

	f.finish("other")
	f.do(pluginJob(operator, "default", "ebs"))
	must.Nil(t, firstOf(f.snap().HealthyControllers("ebs")))
	f.refused(pluginJob(tenant, "other", "ebs"), errs.Denied, "another namespace")
	must.False(t, f.getsCalls("other", "default"), must.Sprint("the state's word on an allocation goes before the node's"))
}

func TestAPluginIDIsFreedByDisuseOrWithItsNamespace(t *testing.T) {
	const month = 31 * 24 * 60 * 60
	f := newFixture(t)
	f.do(pluginJob(tenant, "other", "ebs"))
	f.index += month
	f.purgePluginJob("other")
	f.refused(pluginJob(tenant, "default", "ebs"), errs.Denied, "another namespace")
	f.index += month
	f.do(pluginJob(tenant, "other", "efs"))
	must.Nil(t, pluginOwners.get(f.snap(), keyOf("ebs")))

	f.purgePluginJob("other")
	f.do(&DeleteNamespace{Name: "other"})
	f.do(pluginJob(tenant, "default", "efs"))
}

func TestATeamCannotBringAPluginIDThatOthersName(t *testing.T) {
	f := newFixture(t)
	f.do(putClass("fast", "ebs", "secret"))
	f.refused(pluginJob(tenant, "other", "ebs"), errs.Denied, "named by a class")
	must.False(t, f.getsCalls("collected", "other"))

	f.do(pluginJob(tenant, "other", "efs"))
	f.do(putAs(operator, inDefault("db"), withSettings(structs.VolumeSettings{Plugin: "efs"})))
	f.purgePluginJob("other")
	f.do(&DeleteNamespace{Name: "other"})
	f.do(&PutNamespace{Namespace: structs.Namespace{Name: "other"}})
	f.refused(pluginJob(tenant, "other", "efs"), errs.Denied, "another namespace's volumes")
	f.do(pluginJob(tenant, "default", "efs"))
}

func TestAClassGivesNoCredentialsToATeamsOwnPlugin(t *testing.T) {
	f := newFixture(t)
	f.do(pluginJob(tenant, "other", "ebs"))
	f.do(&PutClass{Class: structs.VolumeClass{Name: "fast", Settings: structs.VolumeSettings{Plugin: "ebs"}}})
	for _, name := range []string{"fast", "new"} {
		f.refused(putClass(name, "ebs", "secret"), errs.Conflict, "submit it with a management token")
	}
	f.do(pluginJob(operator, "other", "ebs"))
	f.do(putClass("fast", "ebs", "secret"))
}

func TestALapsedPluginIDDoesNotReturnToItsTeam(t *testing.T) {
	f := newFixture(t)
	f.do(pluginJob(tenant, "other", "ebs"))
	f.purgePluginJob("other")
	f.index += 31 * 24 * 60 * 60
	f.do(putClass("fast", "ebs", "secret"))
	must.False(t, f.getsCalls("collected", "other"))
	f.refused(pluginJob(tenant, "other", "ebs"), errs.Denied, "named by a class")
}

func TestPluginsOfFormat1StayWithAllWhoRunThem(t *testing.T) {
	f := newFormat1Fixture(t)
	f.do(&PutNamespace{Namespace: structs.Namespace{Name: "late"}})
	for _, namespace := range []string{"default", "other"} {
		f.do(pluginJob(tenant, namespace, "ebs"))
		f.placePlugin(namespace)
	}
	must.True(t, f.getsCalls("other", "other"))
	f.purgePluginJob("other")
	f.do(&RaiseFormat{Format: Format})

	for _, alloc := range []structs.AllocID{"other", "default", "", "collected"} {
		must.True(t, f.getsCalls(alloc, ""), must.Sprint(alloc))
	}
	f.do(pluginJob(tenant, "default", "ebs"))
	f.do(putClass("fast", "ebs", "secret"))
	f.refused(pluginJob(tenant, "late", "ebs"), errs.Denied, "another namespace")
	f.refused(pluginJob(tenant, "late", "disks"), errs.Denied, "an agent's file")
}

func TestARestoreFreesNoPluginID(t *testing.T) {
	f := newFixture(t)
	backup := f.bytes()
	f.do(pluginJob(tenant, "other", "ebs"))
	f.restore(backup)
	f.refused(pluginJob(tenant, "default", "ebs"), errs.Denied, "another namespace")
	f.do(pluginJob(tenant, "other", "ebs"))
}
