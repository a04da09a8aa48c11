// The list of jobs, with how many of their allocations work, and why not.
import { h } from '../dom.js';
import { filters, listParams, marked, pager, select } from '../list.js';
import { gate, heading, jobLink, table } from '../parts.js';
import { jobBadge } from '../status.js';

export const title = () => 'Jobs';

export const sources = ({ query }) => ({
  jobs: { path: ['jobs'], params: { ...listParams(query), prefix: query.get('search')?.trim(), namespace: query.get('namespace') || '*' } },
  namespaces: { path: ['namespaces'], every: 30_000 },
});

export const render = ({ jobs, namespaces }, { query }) => [
  heading('Jobs'),
  filters(query, 'Search by the start of an ID', select(query, 'namespace', 'All namespaces', namespaces.data?.map(({ Name }) => Name) ?? [])),
  gate(jobs, (rows) => [
    h('section.card', table(rows, (job) => `${job.Namespace}/${job.ID}`, {
      Job: (job) => jobLink(job.Namespace, job.ID, marked(query, job.ID)),
      Status: jobBadge,
      Healthy: (job) => job.Wanted > 0 && `${job.Healthy} of ${job.Wanted}`,
      Type: (job) => job.Type,
      Why: (job) => job.Why && h('span.clamp', { title: job.Why }, job.Why),
    }, query.size ? 'No job matches.' : ['There are no jobs yet. Run one with ', h('code', 'pannier job run FILE'), '.'])),
    pager(query, jobs),
  ]),
];
