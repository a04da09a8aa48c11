// A volume's backups: on a line from the oldest until now, and the latest as a list.
import { action } from '../actions/button.js';
import { h } from '../dom.js';
import { age, bytes, clock, instant, now, number, percent, short } from '../format.js';
import { badge, card, empty, loaded, muted, progress, table } from '../parts.js';
import { statusBadge } from '../status.js';

const maxListed = 5;
const timeOf = (b) => instant(instant(b.At) > 0 ? b.At : b.StartedAt);
const toneOf = (b) => (b.Status === 'failed' || b.VerifyError ? 'bad' : b.Status === 'good' ? 'ok' : 'busy');

export function backupTimeline(result, protection, may, volume) {
  const next = protection?.Schedules?.find((s) => s.Next)?.Next;
  return card('Backups', [protection?.LastGoodAt && `last good ${age(protection.LastGoodAt)} ago`, next && ` · next at ${clock(instant(next))}`],
    protection?.Schedules?.map((s) => s.Missed && h('p.pad', badge('bad', 'Missed'), ' ', s.Missed)),
    loaded(result, (all) => {
      if (!all.length) return empty('None is on record.');
      const newestFirst = all.toSorted((a, b) => timeOf(b) - timeOf(a));
      const rows = (some) => list(some, may, volume);
      return [
        line(newestFirst), rows(newestFirst.slice(0, maxListed)),
        all.length > maxListed && h('details', h('summary.pad', h('span', `${number(all.length - maxListed)} older`)), rows(newestFirst.slice(maxListed))),
      ];
    }));
}

function line(newestFirst) {
  const start = timeOf(newestFirst.at(-1));
  return h('div.pad', { 'aria-hidden': 'true' },
    h('div.moments', newestFirst.map((b) => h(`i.${toneOf(b)}`, { title: `${clock(timeOf(b))}: ${b.Status}`, style: { left: percent(timeOf(b) - start, now() - start) } }))),
    h('div.line', muted(clock(start)), muted('now')));
}

const list = (backups, may, volume) => table(backups, (b) => b.ID, {
  Taken: (b) => [clock(timeOf(b)), ' ', h('code.muted', short(b.ID))],
  Status: (b) => [statusBadge(b.Status), b.Progress && [' ', progress(b.Progress)], b.WaitsFor && h('p.muted', `Waits for ${b.WaitsFor}.`),
    (b.Error || b.VerifyError) && h('p.error', b.Error || b.VerifyError), b.VerifiedAt && !b.VerifyError && muted(' verified')],
  Kept: (b) => [b.Repository ? ['in ', h('bdi', b.Repository)] : 'as snapshots', b.Bytes > 0 && muted(`, ${bytes(b.Bytes)}`)],
  Action: (b) => b.Status === 'good' && action('restore', may, { ...volume, backup: b.ID }),
});
