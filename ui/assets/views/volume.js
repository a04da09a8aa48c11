// One volume: why it is as it is, what protects it, its claims, its handovers and its history.
import { action, rights } from '../actions/button.js';
import { h } from '../dom.js';
import { age, bytes, clock, count, exact, instant, number, short } from '../format.js';
import { badge, byteUsage, card, empty, facts, gate, heading, loaded, meter, muted, nodeLink, pluginLink, prose, sharesItsDisk, table } from '../parts.js';
import * as status from '../status.js';
import { backupTimeline } from './backups.js';
import { fullness } from './fullness.js';
import { pipelines } from './pipeline.js';
import { replacements } from './replacements.js';
import { timeline } from './timeline.js';

const maxSteps = 10;

export const title = ({ args: [, id] }) => id;

export const sources = ({ args: [namespace, id] }) => ({
  why: { path: ['volume', 'csi', id, 'explain'], params: { namespace } },
  volume: { path: ['volume', 'csi', id], params: { namespace } },
  backups: { path: ['backups'], params: { namespace, volume_id: id } },
  moves: { path: ['moves'], params: { namespace }, every: 1000 },
  restores: { path: ['restores'], params: { namespace } },
  nodes: { path: ['nodes'], every: 60_000 }, // for the names of nodes that it has left
  may: rights(namespace),
});

export function render({ why, volume, backups, moves, restores, nodes, may }, { args: [namespace, id] }) {
  const subject = { namespace, id };
  return [
    heading(id, why.data && [status.volumeBadge(why.data.State), h('span.actions', action('backUp', may, subject), action('move', may, subject))]),
    gate(why, (data) => {
      const names = new Map([...(nodes.data ?? []).map((n) => [n.ID, n.Name]), ...[...data.Claims, ...data.Attachments].map((c) => [c.NodeID, c.NodeName])]);
      const node = (nodeID) => nodeLink(nodeID, names.get(nodeID));
      return h('div.columns',
        h('div', explanation(data), replacements(id, moves, restores), pipelines(data), backupTimeline(backups, volume.data?.Backups, may, subject),
          timeline(data, node), history(data.History, node)),
        h('aside', forecasts(data.Forecasts), fullness(data.Usage), card('Details', null, loaded(volume, details)), attachments(data.Attachments)));
    }),
  ];
}

const forecasts = (all) => all?.length > 0 &&
  card('If its node dies', null, all.map((f) => h('div.pad', { 'data-key': f.AllocID },
    h('p', prose(f.Summary)), f.Hindrances?.map((hindrance) => h('p.muted', prose(hindrance.Description))),
    f.Remedies?.length > 0 && h('details', h('summary', h('span', 'What you can do')), f.Remedies.map(status.remedy)))));

const explanation = (why) =>
  h(`section.card.explain.${status.volumeTones[why.State]}`, { 'data-key': 'explain', 'aria-label': 'Explanation' },
    h('p.summary', prose(why.Summary)),
    why.Steps.length > 0 && h('ul.items', why.Steps.slice(0, maxSteps).map((step) =>
      h('li.item', { 'data-key': `${step.Step} ${step.AllocID} ${step.NodeID}` }, status.stepBadge(step),
        h('div', h('div.line', h('span', status.stepTitle(step)), status.stepAge(step)), status.stepCause(step), step.Remedies?.map(status.remedy))))),
    why.Steps.length > maxSteps && empty(`And ${number(why.Steps.length - maxSteps)} more steps.`));

function details(v) {
  const lines = (texts) => texts.length > 0 && texts.map((text) => h('div', text));
  const pairs = (map) => lines(Object.entries(map ?? {}).map(([key, value]) => h('code', `${key}=${value}`)));
  return facts({
    Namespace: v.Namespace,
    Name: v.Name !== v.ID && v.Name,
    Plugin: pluginLink(v.PluginID),
    Class: v.Class,
    'Provider’s ID': v.ExternalID && h('code', v.ExternalID),
    Size: v.Capacity > 0 && [bytes(v.Capacity), v.Expansion && ` → ${bytes(v.Expansion.WantedBytes)}`],
    Usage: v.Usage && [byteUsage(v.Usage, v.Capacity), muted(sharesItsDisk(v) && 'of a shared file system, ', `measured ${age(v.Usage.At)} ago`)],
    Inodes: v.Usage?.TotalInodes > 0 && meter(v.Usage.UsedInodes, v.Usage.TotalInodes, `${Math.round((100 * v.Usage.UsedInodes) / v.Usage.TotalInodes)}%`),
    Condition: v.Condition?.Abnormal && [badge('warn', 'Abnormal'), ' ', v.Condition.Message],
    Access: lines((v.RequestedCapabilities ?? []).map((c) => [c.AccessMode, h('div.muted', c.AttachmentMode)])),
    Topology: lines((v.Topologies ?? []).map((topology) => pairs(topology?.Segments))),
    Parameters: pairs({ ...v.Parameters, ...v.CurrentParameters }),
    'Also on': v.UnknownNodes && [badge('warn', 'Unknown nodes'), lines(v.UnknownNodes)],
    Marked: v.DeleteWhenUnused && 'To be deleted once unused',
    Created: v.CreateTime > 0 && clock(v.CreateTime / 1e6),
  });
}

const attachments = (rows) =>
  card('Attachments', null, table(rows, (a) => a.NodeID, {
    Node: (a) => nodeLink(a.NodeID, a.NodeName),
    State: status.attachmentBadge,
  }, 'It is attached nowhere.'));

const history = (events, node) =>
  h('details.card.history', { 'data-key': 'history' },
    h('summary', h('h2', 'History'), muted(`${count(events.length, 'event')}, newest first`)),
    table(events.toReversed(), (e) => `${e.At} ${e.Kind} ${e.AllocID}`, {
      Time: (e) => clock(instant(e.At)),
      Event: (e) => [e.Kind === 'failed' || e.Kind === 'forced' ? badge('bad', e.Kind) : e.Kind, e.Count > 1 && muted(` ×${e.Count}`)],
      Node: (e) => e.NodeID && node(e.NodeID),
      Allocation: (e) => e.AllocID && h('code', short(e.AllocID)),
      Detail: (e) => [e.Detail, e.Took && muted(` ${exact(e.Took / 1e6)} in the plugin`)],
    }, 'Nothing has happened yet.'));
