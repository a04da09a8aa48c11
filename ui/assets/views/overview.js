// What needs attention, whether the data is safe, then volumes by state, then the servers.
import { h } from '../dom.js';
import { age, count, number } from '../format.js';
import { badge, card, gate, heading, item, loaded, muted, nodeLink, pluginLink, table, volumeLink, volumesURL } from '../parts.js';
import * as status from '../status.js';
import { safety } from './safety.js';

export const title = () => 'Overview';

export const sources = () => ({
  overview: { path: ['overview'], params: { namespace: '*' } },
  risks: { path: ['overview', 'safety'], params: { namespace: '*' }, every: 5000 },
  plugins: { path: ['plugins'] },
  members: { path: ['agent', 'members'] },
  leader: { path: ['status', 'leader'] },
});

export const render = ({ overview, risks, plugins, members, leader }) => [
  heading('Overview'),
  gate(overview, (data) => [attention(data, plugins, serverTroubles(members, leader), !overview.fresh), safety(risks), states(data.Volumes)]),
  (overview.status !== 403 || members.data) && card('Servers', null, loaded(members, (data) => servers(data.Members, leader))),
];

const serverTroubles = (members, leader) => [
  leader.status === 503 && item('leader', badge('bad', 'No leader'), 'No volume can move until more than half of the servers run and reach each other.'),
  ...(members.data?.Members ?? []).filter((server) => server.Status !== 'alive').map((server) =>
    item(`server ${server.Name}`, badge('bad', 'Failed'), ['Server ', h('strong', h('bdi', server.Name)), ' does not answer.'])),
];

// Servers, nodes and plugins come before the steps, which they often explain.
function attention({ Troubles: troubles, MoreTroubles: more, DownNodes: down, Volumes: volumes }, plugins, serverItems, outdated) {
  const unread = troubles.length ? more : volumes.stuck;
  const items = [
    ...serverItems,
    ...down.map((node) =>
      item(node.ID, badge('bad', 'Node down'), [h('strong', nodeLink(node.ID, node.Name)), ` holds ${count(node.Volumes, 'volume')}`],
        h('span.when', `for ${age(node.Since)}`), node.Fence && [status.fences(node), status.outOfService(node.ID)])),
    ...(plugins.data ?? []).filter((plugin) => plugin.Health !== 'healthy').map((plugin) =>
      item(`plugin ${plugin.ID}`, status.pluginBadge(plugin), ['Plugin ', h('strong', pluginLink(plugin.ID))], null,
        h('p', `Controllers: ${status.healthyControllers(plugin)}. Nodes: ${status.healthyNodes(plugin)}.`))),
    ...troubles.map(({ Namespace: namespace, VolumeID: id, Step: step }) =>
      item(`${namespace}/${id}`, status.stepBadge(step), [h('strong', volumeLink(namespace, id)), ' ', status.stepTitle(step)], status.stepAge(step), status.stepCause(step))),
    unread > 0 && item('more', status.volumeBadge('stuck'), h('a', { href: volumesURL({ state: 'stuck' }) }, count(unread, troubles.length ? 'more volume' : 'volume'))),
  ].filter(Boolean);
  const calm = outdated
    ? item('unknown', badge('idle', 'Unknown'), 'No volume was stuck when the cluster last answered.')
    : item('calm', badge('ok', 'All clear'), `No volume that you may see is stuck, and no down node holds one.${plugins.fresh && plugins.data?.length ? ' Every plugin is healthy.' : ''}`);
  return card('Needs attention', plugins.status === 403 && 'This token cannot see plugins', h('ul.items', items.length ? items : calm));
}

function states(volumes) {
  const tones = Object.entries(status.volumeTones);
  const total = Object.values(volumes).reduce((sum, n) => sum + n, 0);
  return card('Volumes by state', count(total, 'volume'),
    h('div.tiles', tones.map(([state, tone]) =>
      h(volumes[state] ? `a.${tone}` : 'a.idle.zero', { href: volumesURL({ state }) }, h('span', status.stateName(state)), h('strong', number(volumes[state]))))));
}

function servers(members, leader) {
  const address = ({ Addr: host, Port: port }) => `${host.includes(':') ? `[${host}]` : host}:${port}`;
  return table(members, (server) => server.Name, {
    Server: (server) => h('bdi', server.Name),
    Status: (server) => (server.Status === 'alive' ? badge('ok', 'Alive') : badge('bad', 'Failed')),
    Role: (server) => !leader.error && server.Status === 'alive' && (address(server) === leader.data ? h('strong', 'Leader') : muted('Follower')),
    Address: (server) => h('code', address(server)),
    Datacenter: (server) => server.Tags.dc,
    Version: (server) => server.Tags.build,
  }, 'No server is known.');
}
