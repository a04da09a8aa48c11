// Picks the view for the address, feeds it live data, and draws it.
//
// A view exports title(at), sources(at) and render(results, at), where at is {args, query}. The first source is the main one,
// which says whether the page is live. The others are read every few seconds. Each result is as api.js gives it.
import './actions/dialog.js';
import { follow, isOutage, recall, setToken } from './api.js';
import './copy.js';
import { h, patch } from './dom.js';
import { clock, sentence } from './format.js';
import './keys.js';
import { badge, empty } from './parts.js';
import { place, restorePlace, savePlace, want } from './place.js';
import './theme.js';
import * as alloc from './views/alloc.js';
import * as job from './views/job.js';
import * as jobs from './views/jobs.js';
import * as node from './views/node.js';
import * as nodes from './views/nodes.js';
import * as overview from './views/overview.js';
import * as plugin from './views/plugin.js';
import * as plugins from './views/plugins.js';
import * as token from './views/token.js';
import * as volume from './views/volume.js';
import * as volumes from './views/volumes.js';

// A browser has six connections to an agent for all its tabs, so a page holds only one open.
const othersEvery = 2000;

const views = {
  '': overview, volumes, 'volumes/*/*': volume, nodes, 'nodes/*': node, plugins, 'plugins/*': plugin,
  jobs, 'jobs/*/*': job, 'allocations/*': alloc, 'allocations/*/*': alloc, token,
};
const unknown = {
  title: () => 'No such page',
  sources: () => ({}),
  render: () => [h('h1', 'No such page'), empty(h('a', { href: '/ui/' }, 'Go to the overview'))],
};

const main = document.getElementById('main');
let page;
// outage is why the last page was not live, which holds for the next until that has been read.
let outage;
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
}

// A hidden tab holds no connection, and so is not live when it is shown again.
function read() {
  reading.abort();
  reading = new AbortController();
  Object.entries(page.view.sources(page.at)).forEach(([name, source], i) => {
    page.results[name] = { ...page.results[name], ...recall(source), fresh: false };
    if (document.hidden) return;
    follow(i > 0 ? { every: othersEvery, ...source } : source, reading.signal, (result) => {
      page.results[name] = result;
      if (i === 0) outage = isOutage(result) && result.error;
      draw();
    });
  });
  draw();
}

function draw() {
  const [first = {}] = Object.values(page.results);
  const since = first.readAt ? `What you see is from ${clock(first.readAt)}, and may be out of date. ` : 'What you see may be out of date. ';
  patch(document.getElementById('live'), outage ? badge('warn', 'Not live') : first.fresh && first.data && badge('ok', 'Live'));
  patch(document.getElementById('notice'), outage && h('p', first.data && h('strong', since), sentence(outage), ' Trying again…'));
  main.classList.toggle('stale', Boolean(outage && first.data));
  patch(main, page.view.render(page.results, page.at));
  restorePlace(first.data || first.error);
}

// Within a list the focus stays on the pager.
function go(url) {
  savePlace();
  want({ scroll: 0, focus: new URL(url).pathname === location.pathname ? place().focus : null });
  history.pushState(null, '', url);
  open();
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
    history.replaceState(place(), '', `${location.pathname}${query.size ? '?' : ''}${query}`);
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

addEventListener('popstate', ({ state }) => {
  want(state ?? { scroll: 0 });
  open();
});
document.addEventListener('visibilitychange', read);
setInterval(() => document.hidden || draw(), 1000); // for ages and countdowns
open();
