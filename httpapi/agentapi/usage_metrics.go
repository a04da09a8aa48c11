package agentapi

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// usageMetrics are measured for one scrape. Those that Nomad has too have its names, units and labels.
type usageMetrics struct {
	*rest.Call
	out chan<- prometheus.Metric
}

// Describe implements prometheus.Collector, for one that is not checked.
func (usageMetrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (m usageMetrics) Collect(out chan<- prometheus.Metric) {
	// A scrape needs no token, so with ACLs it takes the operator's word to name anything in a namespace.
	named := !m.ChecksTokens() || m.Config.Telemetry.PublishAllocationMetrics
	m.out = out
	m.gauges("nomad_runtime_", m.host(), map[string]float64{"num_goroutines": float64(runtime.NumGoroutine())})
	if m.Client != nil {
		m.node(named)
	}
	if m.Server == nil || !m.Server.Leading() {
		return
	}
	if named {
		m.volumes(m.Snapshot())
	}
	m.jobs(m.Snapshot(), named)
}

type labels = prometheus.Labels

func (m usageMetrics) host() labels { return labels{"host": m.Config.Name} }

func (m usageMetrics) emit(kind prometheus.ValueType, prefix string, labels labels, values map[string]float64) {
	for name, value := range values {
		if metric, err := prometheus.NewConstMetric(prometheus.NewDesc(prefix+name, "See the manual's page on metrics.", nil, labels), kind, value); err == nil {
			m.out <- metric
		}
	}
}

func (m usageMetrics) gauges(prefix string, labels labels, values map[string]float64) {
	m.emit(prometheus.GaugeValue, prefix, labels, values)
}

func (m usageMetrics) node(named bool) {
	node, allocs := m.Client.Describe()
	info := &node.Info
	own := labels{"host": info.Name, "node_id": string(node.ID), "datacenter": info.Datacenter, "node_class": info.Class, "node_pool": info.Pool}
	if m.Client.Health() == nil {
		own["node_status"] = string(structs.NodeReady)
	}
	m.allocated(node, allocs, own)
	stats, err := m.Client.Measure(m.Context, &wire.StatsRequest{Host: true, AllTasks: named})
	if err != nil {
		m.Logger.Debug("cannot measure the node", "error", err)
		return
	}
	host := present.HostStats(stats.Host)
	memory := host.Memory
	m.gauges("nomad_client_", own, map[string]float64{
		"uptime": float64(host.Uptime), "host_memory_total": float64(memory.Total), "host_memory_available": float64(memory.Available),
		"host_memory_used": float64(memory.Used), "host_memory_free": float64(memory.Free),
	})
	for _, cpu := range host.CPU {
		m.gauges("nomad_client_host_cpu_", structs.Overlay(own, labels{"cpu": cpu.CPU}), map[string]float64{
			"user": cpu.User, "system": cpu.System, "idle": cpu.Idle, "total": cpu.Total, "total_percent": cpu.Total, "total_ticks": cpu.Total / 100 * float64(info.CoreMHz),
		})
	}
	for _, d := range host.DiskStats {
		m.gauges("nomad_client_host_disk_", structs.Overlay(own, labels{"disk": d.Device}), map[string]float64{
			"size": float64(d.Size), "used": float64(d.Used), "available": float64(d.Available), "used_percent": d.UsedPercent, "inodes_percent": d.InodesUsedPercent,
		})
	}
	for _, t := range stats.Tasks {
		m.task(t, labels{"host": info.Name, "namespace": t.Namespace, "job": t.Job, "task_group": t.Group, "task": t.Task, "alloc_id": string(t.Alloc)})
	}
}

func (m usageMetrics) task(t wire.TaskStats, own labels) {
	m.gauges("nomad_client_allocs_", own, map[string]float64{
		"cpu_allocated": float64(t.AllocatedMHz), "cpu_total_ticks": t.MHz, "cpu_total_percent": t.CPU.Total(), "cpu_user": t.CPU.User, "cpu_system": t.CPU.System,
		"memory_allocated": float64(t.AllocatedMemory), "memory_usage": float64(t.Memory), "memory_rss": float64(t.RSS), "memory_cache": float64(t.Cache), "memory_swap": float64(t.Swap),
	})
	m.emit(prometheus.CounterValue, "pannier_task_", own, map[string]float64{"read_bytes_total": float64(t.ReadBytes), "written_bytes_total": float64(t.WrittenBytes)})
}

func (m usageMetrics) allocated(node *structs.Node, allocs []*workload.Allocation, own labels) {
	var used structs.NodeResources
	counts := map[string]float64{"pending": 0, "running": 0, "terminal": 0}
	for _, alloc := range allocs {
		switch {
		case alloc.Status.Terminal():
			counts["terminal"]++
			continue
		case alloc.Status == workload.AllocPending:
			counts["pending"]++
		default:
			counts["running"]++
		}
		if !alloc.Standby {
			used = used.Plus(1, alloc.Group().NeedsOn(node))
		}
	}
	free := node.Info.Total.Plus(-1, node.Info.Reserved).Plus(-1, used)
	m.gauges("nomad_client_allocations_", own, counts)
	m.gauges("nomad_client_allocated_", own, map[string]float64{"cpu": float64(used.CPU), "memory": float64(used.MemoryMB), "disk": float64(used.DiskMB)})
	m.gauges("nomad_client_unallocated_", own, map[string]float64{"cpu": float64(free.CPU), "memory": float64(free.MemoryMB), "disk": float64(free.DiskMB)})
}

// volumes has the age of a backup, too, for those that are in use.
func (m usageMetrics) volumes(snap *state.Snapshot) {
	for _, u := range m.Server.Nodes.AllUsage() {
		v := snap.Volume(u.Volume)
		if v == nil || u.TotalBytes == 0 || !snap.History(u.Volume).Claimed() {
			continue
		}
		values := map[string]float64{"used_bytes": float64(u.UsedBytes), "size_bytes": float64(u.TotalBytes), "used_inodes": float64(u.UsedInodes), "inodes": float64(u.TotalInodes)}
		if backup := snap.LastGoodBackup(u.Volume); backup != nil {
			values["backup_age_seconds"] = m.Server.Cluster().Now().Sub(backup.Manifest.At).Seconds()
		}
		m.gauges("pannier_volume_", labels{"namespace": u.Volume.Namespace, "volume": u.Volume.ID, "plugin": string(v.Plugin)}, values)
	}
}

func (m usageMetrics) jobs(snap *state.Snapshot, named bool) {
	statuses := map[string]float64{"pending": 0, "running": 0, "dead": 0}
	for job := range snap.Jobs(state.Page{}) {
		summary := scheduler.Summarize(snap, job)
		statuses[string(summary.Status)]++
		if !named {
			continue
		}
		for name, g := range summary.Groups {
			m.gauges("nomad_nomad_job_summary_", labels{"host": m.Config.Name, "namespace": job.Namespace, "job": job.ID, "task_group": name}, map[string]float64{
				"queued": float64(g.Queued), "starting": float64(g.Starting), "running": float64(g.Running), "complete": float64(g.Complete),
				"failed": float64(g.Failed), "lost": float64(g.Lost), "unknown": float64(g.Unknown),
			})
		}
	}
	m.gauges("nomad_nomad_job_status_", m.host(), statuses)
}
