// Finds the handovers in a volume's history, and says whose each millisecond was. It draws nothing.
import { instant } from './format.js';

// Each event ends a stretch of time that belongs to one phase.
const phaseEndedBy = {
  unmounted: 'Stop and unmount', forced: 'Wait for the lost node', detaching: 'Detach', detached: 'Detach',
  freed: 'Pass the claim on', taken: 'Pass the claim on', attaching: 'Attach', attached: 'Attach', mounted: 'Mount',
};
const phaseAfter = {
  'release-wanted': 'Stop and unmount', unmounted: 'Detach', forced: 'Detach', detaching: 'Detach', detached: 'Pass the claim on',
  taken: 'Attach', attaching: 'Attach', attached: 'Mount',
};
// A claim that is taken this soon after the last was freed is the same move.
const sameMove = 1000;

// handovers returns {from, to, start, total, open, stretches}, newest first. from or to is missing from
// a first mount or a last release. A stretch is {phase, owner, start, length}, with start counted from
// the handover's. Its owner is provider, pannier, task, controller, failing or waiting.
export function handovers(history, claims, now) {
  const all = [];
  for (const raw of history) {
    const event = { ...raw, at: instant(raw.At) };
    if (event.Kind === 'release-wanted') {
      for (const unfinished of all.filter((move) => move.to?.AllocID === event.AllocID)) unfinished.open = false;
      all.push(begin(event, 'from'));
      continue;
    }
    const move = all.findLast((candidate) => belongs(event, candidate));
    if (move) add(move, event);
    else if (event.Kind === 'taken') all.push(begin(event, 'to'));
  }
  // One whose claim has gone, or has been told to, is over, whatever the history lacks.
  for (const move of all) {
    move.open &&= claims.some((claim) => claim.AllocID === (move.to ?? move.from).AllocID && (!move.to || claim.State === 'taken'));
  }
  for (const move of all.filter(({ open }) => open)) {
    stretch(move, phaseAfter[move.last], move.failing ? 'failing' : 'waiting', now - move.start - move.total);
  }
  return all.reverse();
}

const begin = (event, side) => ({ [side]: event, start: event.at, total: 0, open: true, last: event.Kind, stretches: [] });

function belongs(event, move) {
  if (event.Kind === 'taken') return move.last === 'freed' && event.at - move.start - move.total < sameMove;
  const side = move.to ?? move.from;
  const kinds = move.to ? ['attaching', 'attached', 'mounted'] : ['unmounted', 'forced', 'detaching', 'detached', 'freed'];
  return move.open && [...kinds, 'failed', 'controller-back'].includes(event.Kind) && (event.AllocID ? event.AllocID === side.AllocID : event.NodeID === side.NodeID);
}

function add(move, event) {
  if (event.Kind === 'failed') {
    move.failing = true;
    return;
  }
  const gap = Math.max(0, event.at - move.start - move.total);
  if (event.Kind === 'controller-back') {
    stretch(move, phaseAfter[move.last], 'controller', gap);
    return;
  }
  const provider = Math.min(gap, (event.Took ?? 0) / 1e6);
  stretch(move, phaseEndedBy[event.Kind], ownerOfRest(move, event), gap - provider);
  stretch(move, phaseEndedBy[event.Kind], 'provider', provider);
  if (event.Kind === 'taken') move.to = event;
  move.last = event.Kind;
  move.failing &&= event.Kind === 'attaching' || event.Kind === 'detaching';
  move.open = event.Kind !== 'freed' && event.Kind !== 'mounted';
}

// Time outside the plugin counts as Pannier's unless the history shows another cause.
function ownerOfRest(move, event) {
  if (event.Kind === 'forced') return 'waiting';
  if (move.failing) return 'failing';
  return event.Kind === 'unmounted' && !event.Detail ? 'task' : 'pannier';
}

function stretch(move, phase, owner, length) {
  if (length <= 0) return;
  move.stretches.push({ phase, owner, start: move.total, length });
  move.total += length;
}
