// One node: its attachments, its plugins and their limits.
import { action, rights } from '../actions/button.js';
import { h } from '../dom.js';
import { age, bytes, clock, count, instant, short } from '../format.js';
import { card, facts, gate, heading, loaded, meter, pluginLink, table, volumeLink } from '../parts.js';
import { attachmentBadge, fences, health, nodeBadge, outOfService, slots } from '../status.js';
import { allocations } from './allocations.js';

export const title = ({ args: [id] }) => `Node ${short(id)}`;

export const sources = ({ args: [id] }) => ({
  node: { path: ['node', id] },
  overview: { path: ['overview'], params: { namespace: '*' } },
  allocs: { path: ['node', id, 'allocations'], every: 5000 },
  host: { path: ['client', 'stats'], params: { node_id: id }, every: 5000 },
  may: rights(),
});

export const render = ({ node, overview, allocs, host, may }, at) => [
  heading(node.data?.Name ?? title(at), node.data && [nodeBadge(node.data), actions(node.data, may)]),
  gate(node, (data) => h('div.columns',
    h('div', lost(data, overview.data?.DownNodes.find(({ ID }) => ID === data.ID)), attachments(data.Attachments ?? []), ownDisk(data.Disk),
      card('Allocations', null, loaded(allocs, allocations)), plugins(data), events(data.Events)),
    h('aside',
      card('Details', null, facts({
        ID: h('code', data.ID), Address: data.Address, Datacenter: data.Datacenter, Pool: data.NodePool, Class: data.NodeClass,
        Version: data.Version, [data.Status === 'ready' ? 'Up for' : 'Down for']: age(data.StatusSince),
      })),
      data.Status === 'ready' && card('Usage', null, loaded(host, usage))))),
];

function actions(node, may) {
  const subject = { id: node.ID, name: node.Name };
  return h('span.actions',
    node.Drain || node.SchedulingEligibility !== 'eligible' ? action('reopen', may, subject) : null,
    !node.Drain && action('drain', may, subject),
    node.Status !== 'ready' && !node.OutOfService && action('outOfService', may, subject));
}

function usage({ CPU: cpus, Memory: memory, AllocDirStats: disk }) {
  const busy = cpus.reduce((sum, cpu) => sum + cpu.Total, 0) / cpus.length;
  const share = (used, total) => meter(used, total, `${bytes(used)} of ${bytes(total)}`);
  return facts({ CPU: meter(busy, 100, `${Math.round(busy)}%`), Memory: share(memory.Used, memory.Total), Disk: share(disk.Used, disk.Used + disk.Available) });
}

const ownDisk = (disk) => disk?.Volumes?.length > 0 &&
  card('On its own disk', count(disk.Volumes.length, 'volume'), table(disk.Volumes, (v) => `${v.Namespace}/${v.ID}`, {
    Volume: (v) => volumeLink(v.Namespace, v.ID),
    Note: (v) => v.DrainWaitsFor,
  }));

const lost = (node, down) => node.Status !== 'ready' && down?.Fence &&
  h('section.card.explain.bad', { 'data-key': 'lost' },
    h('p.summary', `This node is down and holds ${count(down.Volumes, 'volume')}.`), h('div.pad', fences(down), outOfService(node.ID)));

const attachments = (rows) =>
  card('Attachments', count(rows.length, 'volume'), table(rows, (a) => `${a.Namespace}/${a.VolumeID}`, {
    Volume: (a) => [volumeLink(a.Namespace, a.VolumeID), a.Failure && h('p.error', a.Failure.Error)],
    State: attachmentBadge,
    Plugin: (a) => pluginLink(a.PluginID),
  }, 'No volume that you may read is attached here.'));

function plugins(node) {
  const role = (info) => (info.NodeInfo ? 'Node' : 'Controller');
  const attached = (id) => (node.Attachments ?? []).filter(({ PluginID }) => PluginID === id).length;
  return card('Plugins', null,
    table([...Object.values(node.CSINodePlugins), ...Object.values(node.CSIControllerPlugins)], (info) => `${role(info)} ${info.PluginID}`, {
      Plugin: (info) => pluginLink(info.PluginID),
      Role: role,
      Health: health,
      Attachments: (info) => info.NodeInfo && slots(attached(info.PluginID), info.NodeInfo.MaxVolumes, info.Healthy),
    }, 'No plugin runs here.'));
}

const events = (rows) =>
  card('Events', 'newest first', table(rows.toReversed(), (e) => e.Timestamp, {
    Time: (e) => clock(instant(e.Timestamp)),
    Event: (e) => e.Message,
  }, 'Nothing has happened yet.'));
