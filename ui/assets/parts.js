// Small pieces of page that several views use. A tone is ok, busy, warn, bad or idle.
import { token } from './api.js';
import { h } from './dom.js';
import { bytes, percent, short, span } from './format.js';

export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const muted = (...text) => h('span.muted', text);
export const empty = (...text) => h('p.empty', text);
export const heading = (name, ...more) => h('div.heading', h('h1', h('bdi', name)), more);

export const card = (title, note, ...content) =>
  h('section.card', { 'data-key': title }, h('header', h('h2', title), note && muted(note)), content);

export const pageURL = (...path) => `/ui/${path.map(encodeURIComponent).join('/')}`;
const link = (path, text) => h('a', { href: pageURL(...path) }, h('bdi', text));
const inNamespace = (namespace, text) => [namespace !== 'default' && muted(`${namespace} / `), text];
export const nodeLink = (id, name) => link(['nodes', id], name || short(id));
export const pluginLink = (id) => link(['plugins', id], id);
export const volumeLink = (namespace, id, text = id) => link(['volumes', namespace, id], inNamespace(namespace, text));
export const jobLink = (namespace, id, text = id) => link(['jobs', namespace, id], inNamespace(namespace, text));
export const allocLink = (id, text = short(id)) => link(['allocations', id], text);

export const item = (key, label, subject, when, ...body) =>
  h('li.item', { 'data-key': key }, label, h('div', h('div.line', h('span', subject), when), body));

// prose shows what the servers have put between backticks as code.
export const prose = (text) => text.split('`').map((part, i) => (i % 2 ? h('code', part) : part));

export const volumesURL = (filters) => `/ui/volumes?${new URLSearchParams(filters)}`;

// table takes {heading: cell(row)}. On a phone each row becomes a block, labelled from the headings.
export function table(rows, key, columns, none) {
  if (!rows.length) return empty(none);
  const entries = Object.entries(columns);
  return h('table',
    h('thead', h('tr', entries.map(([name]) => h('th', { scope: 'col' }, name)))),
    h('tbody', rows.map((row) => h('tr', { 'data-key': key(row) },
      entries.map(([name, cell]) => h('td', { 'data-label': name }, h('div', cell(row))))))));
}

// facts takes {name: value}, and leaves out those with no value.
export const facts = (entries) =>
  h('dl.facts', Object.entries(entries).map(([name, value]) => value && [h('dt', name), h('dd', value)]));

export const progress = ({ Bytes: done, Total: total, Left: left }) =>
  meter(done, total, `${bytes(done)} of ${bytes(total)}${left ? `, ${span(left / 1e6)} left` : ''}`, 'busy');

export function meter(used, total, text, tone = used >= 0.95 * total ? 'bad' : used >= 0.8 * total ? 'warn' : 'busy') {
  return h('span.meter',
    h(`span.track.${tone}`, { role: 'meter', 'aria-label': text, 'aria-valuenow': used, 'aria-valuemax': total },
      h('span', { style: { width: percent(used, total) } })),
    h('span', text));
}

// usage shows the inodes in place of the bytes when they will run out first, and soon.
export function usage({ Usage: use, Capacity: size }) {
  const inodes = use?.TotalInodes > 0 ? use.UsedInodes / use.TotalInodes : 0;
  if (inodes >= 0.8 && inodes * use.TotalBytes >= use.UsedBytes) return meter(use.UsedInodes, use.TotalInodes, `${Math.round(100 * inodes)}% of its inodes`);
  return byteUsage(use, size);
}

export function byteUsage(use, size) {
  if (use?.TotalBytes) return meter(use.UsedBytes, use.TotalBytes, `${bytes(use.UsedBytes)} of ${bytes(use.TotalBytes)}`);
  return h('span.meter', { title: 'Not measured' }, h('span.track.unknown'), muted(size ? bytes(size) : 'size unknown'));
}

export const sharesItsDisk = (v) => v.Capacity > 0 && v.Usage?.TotalBytes > 2 * v.Capacity;

export const command = (text) =>
  h('div.command',
    h('code', text.split(/( )/).map((word) => (word === ' ' ? word : h('span', word)))),
    h('button', { type: 'button', 'data-copy': text, 'aria-label': `Copy ${text}` }, h('span', 'Copy'), h('span', 'Copied')));

export const tokenForm = () =>
  h('form.token',
    h('label', 'ACL token', h('input', {
      name: 'secret', type: 'password', required: true, autocomplete: 'off', pattern: '\\s*[!-~]+\\s*', title: 'The secret ID of a token',
    })),
    h('button.primary', 'Use this token'),
    muted('It is kept until this tab closes, and sent only to this agent.'));

// loaded renders a result's data, or says why there is none.
export function loaded(result, render) {
  if (!result.data) return empty(result.error ?? 'Loading…');
  return [render(result.data), result.error && h('p.empty.outdated', `Out of date: ${result.error}`)];
}

// gate is loaded for the result without which a page has nothing to show.
export function gate(result, render) {
  if (result.status !== 403) return result.data ? render(result.data) : empty(result.error ?? 'Loading…');
  return card(token() ? 'This token is not enough' : 'A token is needed', null, h('p.pad', result.error), tokenForm());
}
