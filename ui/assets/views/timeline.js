// A volume's last handovers, with where their time went.
import { h } from '../dom.js';
import { clock, exact, now, percent } from '../format.js';
import { handovers } from '../handovers.js';
import { badge, card, empty, muted } from '../parts.js';

const maxHandovers = 5;
const owners = { provider: 'Provider', pannier: 'Pannier', task: 'Task stopping', controller: 'Waiting for a controller', failing: 'Failing and retrying', waiting: 'Waiting' };
const otherOwners = ['task', 'controller', 'failing', 'waiting'];

const sum = (stretches) => stretches.reduce((total, { length }) => total + length, 0);
const ownedBy = (stretches, ...names) => stretches.filter(({ owner }) => names.includes(owner));

export function timeline({ History: history, Claims: claims }, node) {
  const moves = handovers(history, claims, now()).slice(0, maxHandovers);
  if (!moves.length) return card('Handovers', null, empty('None is in its history.'));
  return card('Handovers', 'newest first', moves.map((move, i) =>
    h('details.handover', { 'data-key': `${move.start} ${(move.from ?? move.to).AllocID}`, open: i === 0 || (i === 1 && moves[0].open) },
      h('summary',
        h('span', h('strong', route(move, node)), ' ', muted(clock(move.start)), ' ', move.open && badge('warn', 'Unfinished')),
        bar(move.stretches, move.total),
        h('strong.figure', exact(move.total))),
      waterfall(move))));
}

function route({ from, to }, node) {
  if (from && to) return [node(from.NodeID), ' → ', node(to.NodeID)];
  return from ? ['From ', node(from.NodeID)] : ['To ', node(to.NodeID)];
}

const bar = (stretches, total) =>
  h('span.bar', { 'aria-hidden': 'true' }, stretches.map(({ phase, owner, start, length }) =>
    h(`span.${owner}`, { title: `${phase}: ${owners[owner]}, ${exact(length)}`, style: { left: percent(start, total), width: percent(length, total) } })));

function waterfall({ stretches, total }) {
  const figures = (some) => [['provider'], ['pannier'], otherOwners].map((names) => {
    const length = sum(ownedBy(some, ...names));
    return h('span.figure', { role: 'cell' }, length ? exact(length) : muted('–'));
  });
  const row = (...cells) => h('div', { role: 'row' }, cells);
  const key = (owner) => h('span.key', h(`i.${owner}`), owners[owner]);
  const others = otherOwners.filter((owner) => ownedBy(stretches, owner).length);
  return h('div.waterfall', { role: 'table', 'aria-label': 'Where the time went' },
    row(h('span', { role: 'columnheader' }, 'Step'), h('span.legend', others.map(key)),
      [key('provider'), key('pannier'), 'Other'].map((name) => h('span.figure', { role: 'columnheader' }, name))),
    [...Map.groupBy(stretches, ({ phase }) => phase)].map(([phase, some]) => row(h('span', { role: 'rowheader' }, phase), bar(some, total), figures(some))),
    row(h('span', { role: 'rowheader' }, 'In all'), h('span.gap'), figures(stretches)));
}
