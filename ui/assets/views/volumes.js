// The list of volumes.
import { h } from '../dom.js';
import { age } from '../format.js';
import { filters, listParams, marked, otherMatch, pager, select } from '../list.js';
import { badge, gate, heading, jobLink, muted, nodeLink, pluginLink, sharesItsDisk, table, usage, volumeLink } from '../parts.js';
import { stateName, volumeBadge, volumeTones } from '../status.js';

export const title = () => 'Volumes';

export const sources = ({ query }) => ({
  volumes: { path: ['overview', 'volumes'], params: { ...listParams(query, 'search', 'state', 'plugin_id'), namespace: query.get('namespace') || '*' } },
  namespaces: { path: ['namespaces'], every: 30_000 },
  plugins: { path: ['plugins'], every: 30_000 },
});

export const render = ({ volumes, namespaces, plugins }, { query }) => [
  heading('Volumes'),
  filters(query, 'Search by name or any ID',
    select(query, 'state', 'All states', Object.keys(volumeTones), stateName),
    select(query, 'namespace', 'All namespaces', namespaces.data?.map(({ Name }) => Name) ?? []),
    select(query, 'plugin_id', 'All plugins', plugins.data?.map(({ ID }) => ID) ?? [])),
  gate(volumes, (rows) => [
    h('section.card.volumes', table(rows, (v) => `${v.Namespace}/${v.ID}`, {
      Volume: (v) => [volumeLink(v.Namespace, v.ID, marked(query, v.ID)), otherMatch(query, v.ID, { Name: v.Name, 'Provider’s ID': v.ExternalID })],
      State: (v) => [volumeBadge(v.State), v.Condition?.Abnormal && [' ', badge('warn', 'Abnormal')]],
      Usage: (v) => [usage(v), sharesItsDisk(v) && h('div.muted', 'of a shared file system')],
      Plugin: (v) => pluginLink(v.PluginID),
      Activity: activity,
    }, query.size ? 'No volume matches.' : ['There are no volumes yet. Make one with ', h('code', 'pannier volume create FILE'), '.'])),
    pager(query, volumes),
  ]),
];

function activity(v) {
  if (v.State === 'free' && v.UnusedSince) return muted(`Unused for ${age(v.UnusedSince)}`);
  if (v.State !== 'in-use' || !v.Holder) return h('span.clamp', { title: v.Summary }, v.Summary);
  const others = v.CurrentReaders + v.CurrentWriters - 1;
  return [jobLink(v.Namespace, v.Holder.JobID), muted(' on '), nodeLink(v.Holder.NodeID, v.Holder.NodeName), others > 0 && muted(` and ${others} more`)];
}
