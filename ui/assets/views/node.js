// One node: its attachments, its plugins and their limits.
import { h } from '../dom.js';
import { age, clock, count, instant, short } from '../format.js';
import { card, facts, gate, heading, pluginLink, table, volumeLink } from '../parts.js';
import { attachmentBadge, fence, health, nodeBadge, outOfService, slots } from '../status.js';

export const title = ({ args: [id] }) => `Node ${short(id)}`;

export const sources = ({ args: [id] }) => ({
  node: { path: ['node', id] },
  overview: { path: ['overview'], params: { namespace: '*' }, every: 3000 },
});

export const render = ({ node, overview }, at) => [
  heading(node.data?.Name ?? title(at), node.data && nodeBadge(node.data)),
  gate(node, (data) => h('div.columns',
    h('div', lost(data, overview.data?.DownNodes.find(({ ID }) => ID === data.ID)), attachments(data.Attachments ?? []), plugins(data), events(data.Events)),
    h('aside', card('Details', null, facts({
      ID: h('code', data.ID), Address: data.Address, Datacenter: data.Datacenter, Pool: data.NodePool, Class: data.NodeClass,
      Version: data.Version, [data.Status === 'ready' ? 'Up for' : 'Down for']: age(data.StatusSince),
    }))))),
];

const lost = (node, down) => node.Status !== 'ready' && down?.Fence &&
  h('section.card.explain.bad', { 'data-key': 'lost' },
    h('p.summary', `This node is down and holds ${count(down.Volumes, 'volume')}.`), h('div.pad', fence(down.Fence), outOfService(node.ID)));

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
