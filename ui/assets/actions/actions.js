// What each action asks, says and sends.
//
// fields(subject, allowed) gives the form's controls. plan(subject, form) gives {says, name, send}: what will be done, the
// name that has to be typed first, if any, and the request itself. Either throws the servers' refusal.
import { ask, write } from '../api.js';
import { h } from '../dom.js';
import { bytes, clock, count, instant, span } from '../format.js';

const drainDeadline = 3600e9;

async function need(asking) {
  const { data, error } = await asking;
  if (error) throw new Error(error);
  return data;
}

// offered is for a list that the token may not be allowed to read.
const offered = async (path, params) => (await ask({ path, params })).data ?? [];
const quoted = (names) => [...new Set(names)].map((name) => `“${name}”`).join(', ');
const choice = (name, label, options) => h('label', label, h('select', { name }, options.map(([value, text]) => h('option', { value }, text))));
const keeps = ({ Keep: keep }) => `Each old disk is kept as a volume of its own${keep ? ` for ${span(keep / 1e6)}` : ''}.`;

const backUp = {
  label: 'Back up', route: 'PUT /v1/backups',
  async fields({ namespace }) {
    const repositories = await offered(['backup-repositories'], { namespace });
    return choice('repository', 'Where to', [['', 'Where its job says, or else as snapshots'], ...repositories.map(({ Name }) => [Name, `Repository ${Name}`])]);
  },
  async plan({ namespace, id }, { repository }) {
    const volume = await need(ask({ path: ['volume', 'csi', id], params: { namespace } }));
    // A database's other volumes have to be of the same instant.
    const job = volume.CurrentWriters + volume.CurrentReaders === 1 && volume.Claims.find((claim) => claim.State === 'taken')?.JobID;
    return {
      says: [job ? `Backs up the volumes of job “${job}”, with those of each allocation at one instant.` : `Backs up volume “${id}”.`, volume.Claims.length > 0 && 'Its tasks may be paused for a moment.'],
      send: () => write(['backups'], { namespace }, { Repository: repository, ...(job ? { JobID: job } : { Volumes: [id] }) }),
    };
  },
};

const restore = {
  label: 'Restore', route: 'PUT /v1/backup/{id}/restore',
  async plan({ namespace, id, backup }) {
    const send = (body) => write(['backup', backup, 'restore'], { namespace }, body);
    const [taken, plan] = await Promise.all([need(ask({ path: ['backup', backup], params: { namespace } })), need(send({ DryRun: true }))]);
    const replaced = plan.Volumes.filter((v) => v.Replaces).map((v) => v.VolumeID);
    const jobs = plan.Volumes.flatMap((v) => v.Jobs ?? []);
    return {
      says: [
        `Replaces the data of ${quoted(plan.Volumes.map((v) => v.VolumeID))} with that of ${clock(instant(taken.At))}. What has been written since will not be there.`,
        jobs.length > 0 && `Restarts ${quoted(jobs)} once the new disks are full.`, keeps(plan),
      ],
      name: id, send: () => send({ Replaces: replaced }),
    };
  },
};

const move = {
  label: 'Move', route: 'PUT /v1/volume/csi/{id}/move',
  async fields() {
    const [nodes, classes] = await Promise.all([offered(['nodes']), offered(['volume-classes'])]);
    const open = nodes.filter((node) => node.Status === 'ready' && node.SchedulingEligibility === 'eligible');
    return [
      choice('node', 'To node', [['', 'Any that suits'], ...open.map((node) => [node.ID, node.Name])]),
      classes.length > 0 && choice('class', 'To class', [['', 'The one that it has'], ...classes.map(({ Name }) => [Name, Name])]),
    ];
  },
  async plan({ namespace, id }, form) {
    const send = (body) => write(['volume', 'csi', id, 'move'], { namespace }, { NodeID: form.node, Class: form.class, ...body });
    const plan = await need(send({ DryRun: true }));
    const jobs = plan.Volumes.flatMap((v) => v.Jobs ?? []);
    return {
      says: [
        ...plan.Volumes.map((v) => `Copies “${v.VolumeID}” to a new disk of ${bytes(v.CapacityBytes ?? 0)} from plugin ${v.PluginID}, on node ${plan.NodeName}.`),
        jobs.length > 0 && `Stops ${quoted(jobs)} for the last of the copy, and starts it there.`, keeps(plan),
      ],
      send: () => send({ NodeID: plan.NodeID }),
    };
  },
};

const revert = {
  label: 'Revert', route: 'PUT /v1/job/{id}/revert',
  fields: ({ withData, version }, allowed) => withData &&
    h('label.choice', h('input', { type: 'checkbox', name: 'data', disabled: !allowed.includes(restore.route) }), `Bring back the data as version ${version} left it`),
  plan: ({ namespace, id, version, present }, { data }) => ({
    says: [
      `Runs “${id}” as version ${version} had it, which may replace its allocations.`,
      data ? 'Replaces the data of its volumes. What has been written since is only on the old disks, which are kept for a while.' : 'Its volumes keep the data that they have now.',
    ],
    name: data && id,
    send: () => write(['job', id, 'revert'], { namespace }, { JobID: id, JobVersion: version, EnforcePriorVersion: present, Data: Boolean(data) }),
  }),
};

const drain = {
  label: 'Drain', route: 'PUT /v1/node/{id}/drain',
  async plan({ id, name }) {
    const [node, allocs] = await Promise.all([need(ask({ path: ['node', id] })), need(ask({ path: ['node', id, 'allocations'] }))]);
    const jobs = allocs.filter((a) => a.DesiredStatus === 'run' && ['pending', 'running'].includes(a.ClientStatus)).map((a) => a.JobID);
    const local = node.Disk?.Volumes?.length;
    return {
      says: [
        `Gives node ${name} no new work, and moves all that runs there to other nodes${jobs.length ? `, such as ${quoted(jobs.slice(0, 10))}` : ''}.`,
        local > 0 && `Copies the ${count(local, 'volume')} on its own disk to other nodes.`, 'Whatever still runs there after an hour is stopped.',
      ],
      send: () => write(['node', id, 'drain'], {}, { DrainSpec: { Deadline: drainDeadline } }),
    };
  },
};

const reopen = {
  label: 'Give it work again', route: drain.route,
  plan: ({ id, name }) => ({
    says: [`Ends any drain of node ${name}, and makes it eligible. What has left it stays where it is.`],
    send: () => write(['node', id, 'drain'], {}, { MarkEligible: true }),
  }),
};

const outOfService = {
  label: 'Mark out of service', route: 'PUT /v1/node/{id}/out-of-service',
  async plan({ id, name }) {
    const volumes = ((await need(ask({ path: ['node', id] }))).Attachments ?? []).map((a) => a.VolumeID);
    return {
      says: [
        `Takes your word that ${name} is off, and hands its volumes to other nodes at once${volumes.length ? `: ${quoted(volumes)}` : ''}.`,
        'If it is in fact still running, two machines may write to one volume, and destroy its data.',
      ],
      name, send: () => write(['node', id, 'out-of-service'], {}, {}),
    };
  },
};

export const actions = { backUp, restore, move, revert, drain, reopen, outOfService };
