// How full a volume has been, as a line under its size.
import { h } from '../dom.js';
import { bytes, clock, instant } from '../format.js';
import { card, empty, muted } from '../parts.js';

export function fullness(samples) {
  if (!samples?.length) return card('How full', null, empty('The present leader has had no measurement of it.'));
  const [first, last] = [samples[0], samples.at(-1)];
  const [start, top] = [instant(first.At), Math.max(...samples.map((s) => s.TotalBytes))];
  const x = (s) => (samples.length > 1 ? (100 * (instant(s.At) - start)) / (instant(last.At) - start) : 0);
  const area = (kind, key) => {
    const y = (s) => 100 - (100 * s[key]) / top;
    return h(`span.${kind}`, { style: { 'clip-path': `polygon(0 100%, ${samples.map((s) => `${x(s)}% ${y(s)}%`)}, 100% ${y(last)}%, 100% 100%)` } });
  };
  const words = `${bytes(first.UsedBytes)} at ${clock(start)}, ${bytes(last.UsedBytes)} of ${bytes(last.TotalBytes)} at ${clock(instant(last.At))}`;
  return card('How full', `${bytes(last.UsedBytes)} of ${bytes(last.TotalBytes)}`,
    h('div.pad', h('div.chart', { role: 'img', 'aria-label': words }, area('size', 'TotalBytes'), area('used', 'UsedBytes')),
      h('div.line', muted(clock(start)), muted(clock(instant(last.At))))));
}
