// Picks the view for the address, feeds it live data, and draws it.
//
// A view exports title(at), sources(at) and render(results, at), where at is {args, query}. The first
// source is the main one. Each result is {} until it is first read, and then as api.js gives it.
import { follow, isOutage, setToken } from './api.js';
import './copy.js';
import { h, patch } from './dom.js';
import { sentence } from './format.js';
import './keys.js';
import { badge, empty } from './parts.js';
import './theme.js';
import * as node from './views/node.js';
import * as nodes from './views/nodes.js';
import * as overview from './views/overview.js';
import * as plugin from './views/plugin.js';
import * as plugins from './views/plugins.js';
import * as token from './views/token.js';
import * as volume from './views/volume.js';
import * as volumes from './views/volumes.js';

const views = {
  '': overview, volumes, 'volumes/*/*': volume, nodes, 'nodes/*': node, plugins, 'plugins/*': plugin, token,
};
const unknown = {
  title: () => 'No such page',
  sources: () => ({}),
  render: () => [h('h1', 'No such page'), empty(h('a', { href: '/ui/' }, 'Go to the overview'))],
};

const main = document.getElementById('main');
let page;
let reading = new AbortController();

function locate() {
  const [section = '', ...args] = location.pathname.split('/').slice(2).filter(Boolean);
  const at = { args: [], query: new URLSearchParams(location.search) };
  try {
    at.args = args.map(decodeURIComponent);
  } catch {
    return { view: unknown, at };
  }
  const pattern = section + '/*'.repeat(args.length);
  return { view: Object.hasOwn(views, pattern) ? views[pattern] : unknown, section, at };
}

// open shows the address. With keep, the old content and the focus stay until the new content is there.
function open({ keep = false } = {}) {
  page = { ...locate(), results: keep ? page.results : {} };
  document.title = `${page.view.title(page.at)} · Pannier`;
  for (const link of document.querySelectorAll('.top a')) {
    link.ariaCurrent = link.pathname === `/ui/${page.section}` ? 'page' : null;
  }
  if (!keep) main.replaceChildren();
  read();
  draw();
}

// A browser has six connections to an agent for all its tabs, so a hidden tab holds none.
function read() {
  reading.abort();
  reading = new AbortController();
  for (const [name, source] of Object.entries(page.view.sources(page.at))) {
    page.results[name] ??= {};
    if (document.hidden) continue;
    follow(source, reading.signal, (result) => {
      page.results[name] = result;
      draw();
    });
  }
}

function draw() {
  const results = Object.values(page.results);
  const outage = results.find(isOutage);
  const live = results[0]?.data && badge('ok', 'Live');
  patch(document.getElementById('live'), outage ? badge('warn', 'Not live') : live);
  patch(document.getElementById('notice'), outage && h('p', h('strong', 'What you see may be out of date. '), sentence(outage.error), ' Trying again…'));
  patch(main, page.view.render(page.results, page.at));
}

function go(url) {
  history.pushState(null, '', url);
  open();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
}

document.addEventListener('click', (event) => {
  const link = event.target.closest('a[href^="/ui/"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
});

// Filters live in the address, so that a view can be bookmarked or sent to someone.
let typing;
document.addEventListener('input', ({ target: { form } }) => {
  if (!form?.matches('.filters')) return;
  clearTimeout(typing);
  typing = setTimeout(() => {
    if (!form.isConnected) return;
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, '', `${location.pathname}${query.size ? '?' : ''}${query}`);
    open({ keep: true });
  }, 150);
});

document.addEventListener('submit', (event) => {
  event.preventDefault();
  if (!event.target.matches('.token')) return;
  setToken(new FormData(event.target).get('secret')?.trim());
  open();
  main.focus();
});

addEventListener('popstate', () => open());
document.addEventListener('visibilitychange', read);
setInterval(() => document.hidden || draw(), 1000); // for ages and countdowns
open();
