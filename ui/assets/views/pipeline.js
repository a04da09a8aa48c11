// Each claim of a volume, drawn as the steps of its life with the current one marked.
import { h } from '../dom.js';
import { count, number, short } from '../format.js';
import { allocLink, card, empty, muted, nodeLink } from '../parts.js';
import { stepTone } from '../status.js';

const maxClaims = 10;

// The step names are those of `volume explain`.
const stages = [
  ['Claim', 'claim'], ['Attach', 'controller-publish'], ['Mount', 'node-publish'], ['In use', ''],
  ['Unmount', 'node-unpublish'], ['Detach', 'controller-unpublish'], ['Free', 'free'],
];

function stepOf(claim) {
  if (claim.State !== 'taken') {
    return { waiting: 'claim', unpublishing: 'node-unpublish', 'node-detached': 'controller-unpublish', 'controller-detached': 'free' }[claim.State];
  }
  if (claim.Mounted) return '';
  return claim.Ready ? 'node-publish' : 'controller-publish';
}

export function pipelines({ Claims: claims, Steps: steps }) {
  if (!claims.length) return null;
  const busyFirst = claims.toSorted((a, b) => !stepOf(a) - !stepOf(b));
  return card('Claims', count(claims.length, 'allocation'),
    busyFirst.slice(0, maxClaims).map((claim) => pipeline(claim, steps)),
    claims.length > maxClaims && empty(`And ${number(claims.length - maxClaims)} more.`));
}

function pipeline(claim, steps) {
  const name = stepOf(claim);
  const current = stages.findIndex(([, step]) => step === name);
  const pending = steps.find((step) => step.Step === name && (step.AllocID === claim.AllocID || step.NodeID === claim.NodeID));
  const tone = name ? stepTone(pending) : 'ok';
  return h('div.claim', { 'data-key': claim.AllocID },
    h('div.line',
      h('span', h('strong', allocLink(claim.AllocID, claim.AllocName || claim.JobID)), ' on ', nodeLink(claim.NodeID, claim.NodeName)),
      muted(claim.ReadOnly ? 'reader' : 'writer', claim.Forced && ` · unmount skipped (${claim.Forced})`, ' · ', h('code', short(claim.AllocID)))),
    h('ol.pipeline', stages.map(([label, step], i) =>
      h(i < current ? 'li.done' : i === current ? `li.${tone}` : 'li', { 'aria-current': i === current && 'step', title: step }, label))));
}
