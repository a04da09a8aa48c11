// One allocation: its tasks with what they use, its checks, and one task's log as it grows.
import { h } from '../dom.js';
import { bytes, clock, short } from '../format.js';
import { card, empty, facts, gate, heading, jobLink, loaded, meter, muted, nodeLink, pageURL, table, volumeLink } from '../parts.js';
import { statusBadge } from '../status.js';

export const title = ({ args: [id] }) => `Allocation ${short(id)}`;

const streamOf = (query) => (query.get('type') === 'stderr' ? 'stderr' : 'stdout');

export const sources = ({ args: [id, task], query }) => ({
  alloc: { path: ['allocation', id] },
  checks: { path: ['client', 'allocation', id, 'checks'] },
  stats: { path: ['client', 'allocation', id, 'stats'], every: 3000 },
  ...(task && { log: { path: ['client', 'fs', 'logs', id], params: { task, type: streamOf(query) }, stream: true } }),
});

export const render = ({ alloc, checks, stats, log }, at) => [
  heading(alloc.data?.Name ?? title(at), alloc.data && statusBadge(alloc.data.ClientStatus)),
  gate(alloc, (data) => h('div.columns',
    h('div',
      card('Tasks', stats.error && `usage is not known: ${stats.error}`, tasks(data, stats.error ? {} : stats.data?.Tasks ?? {})),
      log && card('Log', [h('bdi', at.args[1]), `, ${streamOf(at.query)}`], loaded(log, ({ text }) => (text ? h('div.log', { tabindex: 0 }, h('pre', text)) : empty('It is empty so far.')))),
      card('Checks', null, loaded(checks, checkTable)),
      events(data.TaskStates ?? {})),
    h('aside', card('Details', null, facts({
      ID: h('code', data.ID), Job: jobLink(data.Namespace, data.JobID), Version: String(data.JobVersion), Node: nodeLink(data.NodeID, data.NodeName),
      Volumes: data.Claims?.map((claim) => h('div', volumeLink(claim.Namespace, claim.VolumeID))), Note: data.ClientDescription || data.DesiredDescription,
    }))))),
];

function tasks(alloc, used) {
  const usage = (name, show) => used[name] && show(used[name].ResourceUsage, alloc.TaskResources[name]);
  const logLink = (name, type) => h('a', { href: `${pageURL('allocations', alloc.ID, name)}?type=${type}` }, type);
  return table(Object.entries(alloc.TaskStates ?? {}), ([name]) => name, {
    Task: ([name]) => h('bdi', name),
    State: ([, task]) => [statusBadge(task.Failed ? 'failed' : task.State), task.Restarts > 0 && muted(` restarted ×${task.Restarts}`)],
    CPU: ([name]) => usage(name, ({ CpuStats: cpu }) => `${Math.round(cpu.TotalTicks)} MHz`),
    // The kernel takes its cache back before the task runs out.
    Memory: ([name]) => usage(name, ({ MemoryStats: { RSS: rss } }, { MemoryMB: limit }) => meter(rss, limit * 2 ** 20, `${bytes(rss)} of ${bytes(limit * 2 ** 20)}`)),
    'Read, written': ([name]) => usage(name, ({ IOStats: io }) => `${bytes(io.ReadBytes)}, ${bytes(io.WrittenBytes)}`),
    Logs: ([name]) => [logLink(name, 'stdout'), ' ', logLink(name, 'stderr')],
  }, 'Its node has yet to report.');
}

const checkTable = (checks) => table(Object.values(checks), (check) => check.ID, {
  Check: (check) => [h('bdi', check.Check), muted(' of '), h('bdi', check.Service)],
  Status: (check) => statusBadge(check.Status),
  Output: (check) => h('span.clamp', { title: check.Output }, check.Output),
}, 'None is being run.');

function events(states) {
  const all = Object.entries(states).flatMap(([task, state]) => (state.Events ?? []).map((event) => ({ task, ...event }))).sort((a, b) => b.Time - a.Time);
  return card('Events', 'newest first', table(all, (e) => `${e.task} ${e.Time} ${e.Type}`, {
    Time: (e) => clock(e.Time / 1e6), Task: (e) => h('bdi', e.task), Event: (e) => [e.Type, e.DisplayMessage && muted(`: ${e.DisplayMessage}`)],
  }, 'Nothing has happened yet.'));
}
