// Turns numbers and times into words. Durations are in milliseconds.

let origin = performance.timeOrigin;

// Ages and countdowns go by the server's clock, as the browser's may be wrong, or be set meanwhile. The time may be short by its resolution.
export function setServerTime(time, resolution) {
  const given = Date.parse(time) + resolution / 2;
  if (Math.abs(given - now()) > 2 * resolution) origin = given - performance.now();
}

export const now = () => origin + performance.now();

// instant keeps the fraction of a millisecond that Date drops.
export function instant(time) {
  const fraction = /\.\d+/.exec(time)?.[0] ?? '';
  return Date.parse(time.replace(fraction, '')) + Number(fraction) * 1000;
}

export function span(ms) {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
}

export function exact(ms) {
  if (ms < 1000) return `${ms.toFixed(1)} ms`;
  return ms < 60_000 ? `${(ms / 1000).toFixed(2)} s` : span(ms);
}

export const age = (time) => span(now() - instant(time));

// clock gives the date only if it is not today's.
export function clock(ms) {
  const date = new Date(ms);
  const time = date.toLocaleTimeString('en-GB');
  return date.toDateString() === new Date(now()).toDateString() ? time : `${date.toLocaleDateString('en-GB', { day: 'numeric', month: 'short' })} ${time}`;
}

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB'];
  const power = n < 1 ? 0 : Math.floor(Math.log2(n) / 10);
  const value = n / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${units[power]}`;
}

export const number = (n) => n.toLocaleString('en');
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const short = (id) => id.slice(0, 8);
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text.replace(/\.?$/, '.'));
export const percent = (part, whole) => `${whole > 0 ? Math.min(100, (100 * part) / whole) : 0}%`;
