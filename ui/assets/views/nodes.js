// The list of nodes, with how full each is.
import { h } from '../dom.js';
import { age, short } from '../format.js';
import { filters, listParams, marked, otherMatch, pager, select } from '../list.js';
import { badge, gate, heading, muted, nodeLink, pluginLink, table } from '../parts.js';
import { nodeBadge, slots, stateName } from '../status.js';

export const title = () => 'Nodes';

export const sources = ({ query }) => ({ nodes: { path: ['overview', 'nodes'], params: listParams(query, 'search', 'status') } });

export const render = ({ nodes }, { query }) => [
  heading('Nodes'),
  filters(query, 'Search by name, ID or address', select(query, 'status', 'All states', ['ready', 'down'], stateName)),
  gate(nodes, (rows) => [
    h('section.card', table(rows, (node) => node.ID, {
      Node: (node) => [nodeLink(node.ID, marked(query, node.Name)), otherMatch(query, node.Name, { ID: node.ID, Address: node.Address })],
      State: (node) => [nodeBadge(node), node.Status !== 'ready' && muted(` for ${age(node.StatusSince)}`)],
      ID: (node) => h('code', short(node.ID)),
      Datacenter: (node) => node.Datacenter,
      Plugin: (node) => node.Plugins.map((p) => h('div', pluginLink(p.ID), !p.Healthy && [' ', badge('bad', 'Unhealthy')])),
      Attachments: (node) => node.Plugins.map((p) => h('div', slots(p.Attached, p.MaxVolumes, p.Healthy))),
    }, query.size ? 'No node matches.' : 'No node has joined yet.')),
    pager(query, nodes),
  ]),
];
