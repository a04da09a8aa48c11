// One job: what it waits for, its deployments, its allocations and its versions.
import { action, rights } from '../actions/button.js';
import { h } from '../dom.js';
import { clock, instant, now, sentence, span } from '../format.js';
import { badge, card, gate, heading, item, loaded, muted, prose, table } from '../parts.js';
import { jobBadge, remedy, statusBadge } from '../status.js';
import { allocations } from './allocations.js';

export const title = ({ args: [, id] }) => id;

export function sources({ args: [namespace, id] }) {
  const part = (name) => ({ path: ['job', id, name], params: { namespace } });
  return {
    progress: part('progress'), allocs: part('allocations'), deployments: part('deployments'), versions: part('versions'),
    stubs: { path: ['jobs'], params: { namespace, prefix: id, per_page: 1 } }, may: rights(namespace),
  };
}

export function render({ progress, allocs, deployments, versions, stubs, may }, { args: [namespace, id] }) {
  const stub = stubs.data?.find((job) => job.ID === id);
  return [
    heading(id, stub && [jobBadge(stub), stub.Wanted > 0 && muted(`${stub.Healthy} of ${stub.Wanted} healthy`)]),
    gate(progress, (data) => [
      troubles(data, stub?.Why),
      card('Allocations', null, loaded(allocs, allocations)),
      card('Deployments', 'newest first', loaded(deployments, deploymentTable)),
      card('Versions', null, loaded(versions, (kept) => versionTable(kept, may, { namespace, id }))),
    ]),
  ];
}

function troubles({ Description: description, Waits: waits, Backups: schedules = [] }, why) {
  const items = [
    ...(waits ?? []).map((wait) => item(`${wait.AllocID} ${wait.Reason}`, badge('warn', 'Waiting'), prose(sentence(wait.Reason)), null, wait.Step?.Remedies?.map(remedy))),
    ...schedules.filter((s) => s.Missed).map((s) => item(`${s.Group} ${s.Index}`, badge('bad', 'Missed backup'), sentence(s.Missed))),
  ];
  const summary = why || description;
  return (summary || items.length > 0) &&
    h('section.card.explain.warn', { 'data-key': 'why' }, summary && h('p.summary', prose(sentence(summary))), items.length > 0 && h('ul.items', items));
}

function groupProgress(name, group, running) {
  const left = instant(group.RequireProgressBy) - now();
  return h('div', h('bdi', name), `: ${group.HealthyAllocs} of ${group.DesiredTotal} healthy`,
    group.UnhealthyAllocs > 0 && `, ${group.UnhealthyAllocs} unhealthy`, group.DesiredCanaries > 0 && !group.Promoted && ', not promoted',
    running && left > 0 && muted(`, ${span(left)} to make progress`));
}

const deploymentTable = (rows) => table(rows, (d) => d.ID, {
  Version: (d) => `Version ${d.JobVersion}`,
  Status: (d) => (d.Status === 'running' ? badge('busy', 'Running') : statusBadge(d.Status)),
  Groups: (d) => Object.entries(d.TaskGroups).map(([name, group]) => groupProgress(name, group, d.Status === 'running')),
  Description: (d) => prose(d.StatusDescription),
}, 'It has had none.');

const versionTable = ({ Versions: versions, WithData: withData }, may, job) => table(versions, (v) => v.Version, {
  Version: (v) => [`Version ${v.Version}`, v === versions[0] && muted(' present')],
  Submitted: (v) => clock(v.SubmitTime / 1e6),
  Notes: (v) => [v.Stable && 'stable', v.Stop && 'stopped', withData?.includes(v.Version) && 'its data is kept'].filter(Boolean).join(', '),
  Action: (v) => v !== versions[0] && !v.Stop && action('revert', may, { ...job, version: v.Version, present: versions[0].Version, withData: withData?.includes(v.Version) }),
});
