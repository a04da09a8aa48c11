// How the states of volumes, steps, nodes and plugins are worded and coloured.
import { h } from './dom.js';
import { age, capital, instant, now, number, span } from './format.js';
import { badge, command, meter, muted, nodeLink, prose, volumeLink } from './parts.js';

export const volumeTones = { stuck: 'bad', changing: 'busy', creating: 'busy', deleting: 'busy', 'in-use': 'ok', free: 'idle' };
export const stateName = (state) => capital(state.replace('-', ' '));
export const volumeBadge = (state) => badge(volumeTones[state] ?? 'idle', stateName(state));

const failing = (step) => step.Status === 'failing';
export const stepTone = (step) => ({ failing: 'bad', waiting: 'warn' })[step?.Status] ?? 'busy';
export const stepBadge = (step) => badge(stepTone(step), stateName(step.Status));
export const stepTitle = (step) => [h('code', step.Step), step.NodeID && [' on ', nodeLink(step.NodeID, step.NodeName)]];
export const stepAge = (step) => instant(step.Since) > 0 && h('span.when', `for ${age(step.Since)}`);

// stepCause says what holds a step up, and what happens next.
export const stepCause = (step) => [
  step.WaitsFor && h('p', `Waits for ${step.WaitsFor}.`),
  step.Failure && [h('p.error', step.Failure.Error), h('p.muted', retry(step))],
  step.Fence && step.Fence.Veto !== 'heartbeating' && fence(step.Fence),
];

function retry(step) {
  const { Attempts: attempts, Since: since } = step.Failure;
  return `Failed ${attempts > 1 ? `${number(attempts)} times in ${age(since)}` : `${age(since)} ago`}. ${nextTry(step)}`;
}

function nextTry(step) {
  if (step.InFlight) return 'Trying again now.';
  if (!failing(step)) return 'It is tried again when the wait is over.';
  const left = step.Failure.NextTry ? instant(step.Failure.NextTry) - now() : 0;
  return left >= 1000 ? `Next try in ${span(left)}.` : 'The next try is due.';
}

const grounds = { lease: 'when the lease of its tasks runs out', timeout: 'when max_wait_for_unmount has passed' };
const vetoes = { setting: 'force_detach_on_timeout is off', 'cannot-detach': 'the plugin cannot cut a writer off',
  witnesses: 'not until enough of the node’s witnesses refuse to renew its lease', restored: 'the node has not reported since a backup was restored' };

export function fence({ Ground: ground, At: at, Veto: veto }) {
  if (!ground) return h('p', h('strong', 'No forced detach will come'), `: ${vetoes[veto] ?? veto}.`);
  const left = at ? instant(at) - now() : 0;
  if (left <= 0) return h('p', h('strong', 'The forced detach is due.'));
  return h('p', h('strong', `Forced detach in ${span(left)}`), `, ${grounds[ground] ?? ground}.`);
}

// A down node's volumes each have a fence of their own.
export const fences = ({ Waits: waits = [], Volumes: volumes }) => [
  waits.map(({ Namespace: namespace, VolumeID: id, Step: step }) =>
    h('div.fence', { 'data-key': `${namespace}/${id} ${step.AllocID}` }, volumeLink(namespace, id), fence(step.Fence))),
  waits.length > 0 && volumes > waits.length && h('p.muted', 'The pages of its other volumes have theirs.'),
];

export const remedy = ({ Advice: advice, Command: text }) => h('div.remedy', h('p', prose(advice)), text && command(text));

export const outOfService = (id) =>
  remedy({ Advice: 'Bring the node back. Or, only if you are sure that it is off, say so, and the wait ends.', Command: `pannier node out-of-service ${id}` });

export function nodeBadge(node) {
  if (node.OutOfService) return badge('idle', 'Out of service');
  if (node.Status === 'down') return badge('bad', 'Down');
  if (node.Status === 'disconnected') return badge('bad', 'Disconnected');
  if (node.Drain) return badge('warn', 'Draining');
  return node.SchedulingEligibility === 'eligible' ? badge('ok', 'Ready') : badge('idle', 'Ineligible');
}

export const attachmentBadge = ({ State: state, Failure: failure }) =>
  badge(failure ? 'bad' : state === 'attached' ? 'ok' : 'busy', capital(state));

export const health = (info) => (info.Healthy ? badge('ok', 'Healthy') : [badge('bad', 'Unhealthy'), ' ', info.HealthDescription]);

export const pluginBadge = ({ Health: word }) => badge({ healthy: 'ok', degraded: 'warn' }[word] ?? 'bad', capital(word));
export const healthyControllers = (p) => (p.ControllerRequired ? `${p.ControllersHealthy} of ${p.ControllersExpected} healthy` : 'none needed');
export const healthyNodes = (p) => `${number(p.NodesHealthy)} of ${number(p.NodesExpected)} healthy`;

// An unhealthy plugin may never have said what its limit is.
export const slots = (attached, limit, healthy) =>
  (limit ? meter(attached, limit, `${attached} of ${limit}`) : h('span', `${attached} `, healthy && muted('(no limit)')));

const tones = {
  ok: ['running', 'successful', 'good', 'done', 'success'], bad: ['failed', 'lost', 'failure', 'missing'],
  warn: ['unknown', 'paused'], idle: ['dead', 'complete', 'cancelled', 'deleting'],
};

// statusBadge is for a job, an allocation, a task, a check, a backup or a move. Any other status is a step on the way.
export const statusBadge = (word) => badge(Object.keys(tones).find((tone) => tones[tone].includes(word)) ?? 'busy', capital(word));

// A job that runs is not called well while the servers have something to say of it.
export const jobBadge = (job) => (job.Why && job.Status !== 'dead' ? badge('warn', capital(job.Status)) : statusBadge(job.Status));
