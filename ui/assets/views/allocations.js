// A table of allocations, with the newest of those that have not ended first.
import { age, short } from '../format.js';
import { allocLink, badge, empty, muted, nodeLink, table } from '../parts.js';
import { statusBadge } from '../status.js';

const maxRows = 50;
const ended = (alloc) => ['complete', 'failed', 'lost'].includes(alloc.ClientStatus);

function health({ DeploymentStatus: verdict, Standby: standby }) {
  if (standby) return muted(' standby');
  return [verdict?.Healthy === false && [' ', badge('bad', 'Unhealthy')], verdict?.Canary && muted(' canary')];
}

export const allocations = (all) => [
  table(all.toSorted((a, b) => ended(a) - ended(b) || b.CreateIndex - a.CreateIndex).slice(0, maxRows), (a) => a.ID, {
    Allocation: (a) => allocLink(a.ID, [a.Name, ' ', muted(short(a.ID))]),
    Status: (a) => [statusBadge(a.ClientStatus), health(a), a.DesiredStatus !== 'run' && !ended(a) && muted(' stopping')],
    Node: (a) => nodeLink(a.NodeID, a.NodeName),
    Version: (a) => String(a.JobVersion),
    Age: (a) => age(new Date(a.CreateTime / 1e6).toISOString()),
  }, 'There is none that you may read.'),
  all.length > maxRows && empty(`And ${all.length - maxRows} more.`),
];
