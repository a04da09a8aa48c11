// One plugin: its controllers, and its nodes with their attachments and limits.
import { h } from '../dom.js';
import { listParams, pager } from '../list.js';
import { card, facts, gate, heading, loaded, nodeLink, table, volumesURL } from '../parts.js';
import { health, healthyControllers, healthyNodes, pluginBadge, slots } from '../status.js';

const maxControllers = 50;
const abilities = {
  SupportsCreateDelete: 'create', SupportsAttachDetach: 'attach', SupportsExpand: 'expand',
  SupportsModify: 'modify', SupportsCreateDeleteSnapshot: 'snapshot', SupportsClone: 'clone',
};

export const title = ({ args: [id] }) => id;

export const sources = ({ args: [id], query }) => ({
  plugin: { path: ['plugin', 'csi', id] },
  nodes: { path: ['overview', 'nodes'], params: { ...listParams(query), plugin_id: id } },
  names: { path: ['nodes'], every: 60_000 },
});

export const render = ({ plugin, nodes, names }, { args: [id], query }) => [
  heading(id, plugin.data && pluginBadge(plugin.data)),
  gate(plugin, (data) => h('div.columns',
    h('div',
      controllers(data, new Map(names.data?.map((node) => [node.ID, node.Name]))),
      card('Nodes', [healthyNodes(data), uncounted(data.Nodes, data.NodesExpected)], loaded(nodes, (rows) => instances(rows, id))),
      nodes.data && pager(query, nodes)),
    h('aside', card('Details', null, details(data))))),
];

// An instance on a node that is down is listed, but not counted.
function uncounted(instances, expected) {
  const more = Object.keys(instances).length - expected;
  return more > 0 && `, and ${more} more not expected to run`;
}

function controllers(plugin, names) {
  const unhealthyFirst = Object.entries(plugin.Controllers).map(([id, info]) => ({ ...info, ID: id, Name: names.get(id) ?? '' }))
    .sort((a, b) => a.Healthy - b.Healthy || a.Name.localeCompare(b.Name));
  return card('Controllers', [healthyControllers(plugin), uncounted(plugin.Controllers, plugin.ControllersExpected)], table(unhealthyFirst.slice(0, maxControllers), (node) => node.ID, {
    Node: (node) => nodeLink(node.ID, node.Name),
    Health: health,
  }, 'None runs.'));
}

function instances(nodes, id) {
  const own = (node) => node.Plugins.find(({ ID }) => ID === id);
  return table(nodes, (node) => node.ID, {
    Node: (node) => nodeLink(node.ID, node.Name),
    Health: (node) => health(own(node)),
    Attachments: (node) => slots(own(node).Attached, own(node).MaxVolumes, own(node).Healthy),
  }, 'None runs.');
}

function details(plugin) {
  const infos = Object.values(plugin.Controllers).map(({ ControllerInfo }) => ControllerInfo);
  return facts({
    Provider: plugin.Provider,
    Version: plugin.Version,
    Can: Object.keys(abilities).filter((key) => infos.some((info) => info[key])).map((key) => abilities[key]).join(', '),
    Volumes: h('a', { href: volumesURL({ plugin_id: plugin.ID }) }, 'List them'),
  });
}
