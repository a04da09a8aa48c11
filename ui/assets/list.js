// Search, filters and paging for a long list. The server does all three; the address holds their state.
import { h } from './dom.js';

const pageSize = 50;

// listParams passes the named filters on to the API, and asks for one page.
export const listParams = (query, ...names) => ({
  ...Object.fromEntries(names.map((name) => [name, query.get(name)])),
  per_page: pageSize,
  next_token: query.getAll('from').at(-1),
});

export const filters = (query, hint, ...selects) =>
  h('form.filters', { role: 'search' },
    h('input', { type: 'search', name: 'search', value: query.get('search') ?? '', placeholder: hint, 'aria-label': hint, autocomplete: 'off', spellcheck: 'false' }),
    selects);

// select keeps the chosen value on offer even if the token cannot list the others.
export function select(query, name, all, values, label = (value) => value) {
  const chosen = query.get(name) ?? '';
  return h('select', { name, 'aria-label': all },
    [...new Set(['', ...values, chosen])].map((value) =>
      h('option', { value, selected: value === chosen, 'data-key': value }, value ? label(value) : all)));
}

// A token only leads forward, so the address keeps those of the pages before.
export function pager(query, { data, next }) {
  const trail = query.getAll('from');
  if (!trail.length && !next) return null;
  const to = (text, tokens) => {
    const target = new URLSearchParams(query);
    target.delete('from');
    tokens?.forEach((token) => target.append('from', token));
    return tokens ? h('a.button', { href: `${location.pathname}?${target}`, 'data-focus': text }, text) : h('span.button.off', text);
  };
  const first = trail.length * pageSize;
  return h('nav.pager', { 'aria-label': 'Pages' },
    h('span.muted', data.length > 0 && `${first + 1}–${first + data.length}`),
    to('Previous', trail.length ? trail.slice(0, -1) : null),
    to('Next', next ? [...trail, next] : null));
}

const searched = (query) => (query.get('search') ?? '').trim().toLowerCase();

// marked shows where the text has what was searched for.
export function marked(query, text) {
  const [lower, wanted] = [text.toLowerCase(), searched(query)];
  if (!wanted || !lower.includes(wanted)) return text;
  // A few letters change their length with their case.
  const [from, to] = lower.length === text.length ? [lower.indexOf(wanted), lower.indexOf(wanted) + wanted.length] : [0, text.length];
  return [text.slice(0, from), h('mark', text.slice(from, to)), text.slice(to)];
}

// otherMatch shows the first of {label: text} that matches, unless the row's own title does.
export function otherMatch(query, title, texts) {
  const matches = (text) => text?.toLowerCase().includes(searched(query));
  const found = !matches(title) && Object.entries(texts).find(([, text]) => matches(text));
  return found && h('div.muted', `${found[0]}: `, h('bdi', marked(query, found[1])));
}
