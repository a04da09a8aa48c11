// Talks to the HTTP API with the user's token, and keeps reading it.
import { now, setServerTime } from './format.js';

const tokenKey = 'pannier.token';
// The wait is short, as only an answer shows that the agent is alive, and as some things change without a new index.
const wait = 2000;
const overdueAfter = 2500;
const giveUpAfter = 20_000;
const retryAfter = 2000;
const maxRemembered = 60;
const maxLog = 65_536;
// A pause spares the server when the state changes all the time. A filter may have to read every volume.
const pauseFor = (params) => (params?.search || params?.state ? 3000 : 500);
const silence = { error: 'The agent does not answer.', status: 0 };

// remembered has the last data of each source, the most recent last, so that a page has something to show in an outage.
const remembered = new Map();

export const token = () => sessionStorage.getItem(tokenKey);

export function setToken(secret) {
  remembered.clear();
  if (secret) sessionStorage.setItem(tokenKey, secret);
  else sessionStorage.removeItem(tokenKey);
}

const urlOf = ({ path, params = {} }) =>
  `/v1/${path.map(encodeURIComponent).join('/')}?${new URLSearchParams(Object.entries(params).filter(([, value]) => value))}`;

const send = (source, options) => fetch(urlOf(source), { headers: token() ? { 'X-Nomad-Token': token() } : {}, cache: 'no-store', ...options });
const refusal = async (reply) => ({ error: (await reply.text()).trim() || reply.statusText, status: reply.status, index: reply.headers.get('X-Nomad-Index') });

// ask gives {data, index, next}, or {error, status}. The status is 0 if the agent did not answer.
export async function ask(source, { signal, ...options } = {}) {
  try {
    const reply = await send(source, { ...options, signal: AbortSignal.any([signal, AbortSignal.timeout(giveUpAfter)].filter(Boolean)) });
    setServerTime(reply.headers.get('Date'), 1000);
    if (!reply.ok) return await refusal(reply);
    // A reply of null has been read all the same.
    const data = JSON.parse((await reply.text()) || 'null') ?? {};
    setServerTime(data.Now, 0);
    return { data, index: reply.headers.get('X-Nomad-Index'), next: reply.headers.get('X-Nomad-NextToken') };
  } catch {
    return silence;
  }
}

export const write = (path, params, body) => ask({ path, params }, { method: 'PUT', body: JSON.stringify(body) });

// An outage leaves the last data on the page. A refusal takes it away.
export const isOutage = ({ status }) => status === 0 || status === 429 || status >= 500;

// recall gives a source's last data, with the time at which it was read, or {}.
export const recall = (source) => remembered.get(urlOf(source)) ?? {};

function remember(source, { data, next }) {
  remembered.delete(urlOf(source));
  if (data) remembered.set(urlOf(source), { data, next, readAt: now() });
  if (remembered.size > maxRemembered) remembered.delete(remembered.keys().next().value);
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// follow calls deliver with each new result of a source, until the signal ends it. A result is fresh if the cluster has just given it.
export async function follow(source, signal, deliver) {
  if (source.stream) return followText(source, signal, deliver);
  const withParams = (more) => ({ path: source.path, params: { ...source.params, ...more } });
  for (let index, result = {}; !signal.aborted;) {
    // The reason for an outage stands until there is another.
    const late = isOutage(result) ? result : { error: 'The cluster is slow to answer, or does not.', status: 0 };
    const overdue = setTimeout(() => signal.aborted || deliver({ ...recall(source), ...late }), overdueAfter + (index ? wait : 0));
    result = await ask(withParams(index && { index, wait: `${wait}ms` }), { signal });
    clearTimeout(overdue);
    if (signal.aborted) return;
    if (!isOutage(result)) remember(source, result);
    deliver({ ...recall(source), ...result, fresh: !isOutage(result) });
    if (result.status === 503 && !recall(source).data) {
      // With no leader, a server's own copy is better than nothing. How old that is, nobody knows.
      const { data, next } = await ask(withParams({ stale: 'true' }), { signal });
      if (data && !signal.aborted) {
        remembered.set(urlOf(source), { data, next });
        deliver({ data, next, ...result });
      }
    }
    index = !source.every && !isOutage(result) && result.index;
    await pause(source.every ?? (index ? pauseFor(source.params) : retryAfter));
  }
}

// followText delivers the end of a log as it grows. Each connection starts the text afresh.
async function followText({ path, params }, signal, deliver) {
  for (let data; !signal.aborted; await pause(retryAfter)) {
    try {
      const reply = await send({ path, params: { ...params, follow: 'true', plain: 'true', origin: 'end', offset: maxLog } }, { signal });
      if (!reply.ok) {
        const refused = await refusal(reply);
        deliver({ data: isOutage(refused) && data, ...refused });
        continue;
      }
      deliver({ data: (data ??= { text: '' }) });
      const chunks = reply.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let text = '', chunk; !(chunk = await chunks.read()).done;) {
        text = (text + chunk.value).slice(-maxLog);
        deliver({ data: (data = { text }) });
      }
    } catch {
      if (!signal.aborted) deliver({ data, ...silence });
    }
  }
}
