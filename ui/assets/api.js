// Reads the HTTP API with the user's token, and keeps reading it with blocking queries.
import { setServerTime } from './format.js';

const tokenKey = 'pannier.token';
// Usage and the list of servers change without a new index, so no wait is long.
const wait = '10s';
const answerWithin = 20_000;
// A pause spares the server when the state changes all the time. A filter may have to read every volume.
const pauseFor = (params) => (params?.search || params?.state ? 3000 : 500);
const retryAfter = 2000;

export const token = () => sessionStorage.getItem(tokenKey);

export function setToken(secret) {
  if (secret) sessionStorage.setItem(tokenKey, secret);
  else sessionStorage.removeItem(tokenKey);
}

// read gives {data, index, next}, or {error, status}. The status is 0 if the agent did not answer.
async function read(path, params, signal) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value));
  try {
    const reply = await fetch(`/v1/${path.map(encodeURIComponent).join('/')}?${query}`, {
      headers: token() ? { 'X-Nomad-Token': token() } : {},
      cache: 'no-store',
      signal: AbortSignal.any([signal, AbortSignal.timeout(answerWithin)]),
    });
    const index = reply.headers.get('X-Nomad-Index');
    if (!reply.ok) return { error: (await reply.text()).trim() || reply.statusText, status: reply.status, index };
    const data = await reply.json();
    if (data?.Now) setServerTime(data.Now);
    return { data, index, next: reply.headers.get('X-Nomad-NextToken') };
  } catch {
    return { error: 'The agent does not answer.', status: 0 };
  }
}

// An outage leaves the last data on the page. A refusal takes it away.
export const isOutage = ({ status }) => status === 0 || status === 429 || status >= 500;

// follow calls deliver with each new result of a source, until the signal ends it.
export async function follow({ path, params, every }, signal, deliver) {
  let last = {};
  while (!signal.aborted) {
    const blocking = !every && last.index ? { index: last.index, wait } : {};
    let result = await read(path, { ...params, ...blocking }, signal);
    if (result.status === 503) {
      // With no leader, a server's own copy is better than nothing.
      const { data, next } = await read(path, { ...params, stale: 'true' }, signal);
      if (data) result = { ...result, data, next };
    }
    if (signal.aborted) return;
    last = isOutage(result) ? { data: last.data, next: last.next, ...result, index: null } : result;
    deliver(last);
    await new Promise((resolve) => setTimeout(resolve, every ?? (last.index ? pauseFor(params) : retryAfter)));
  }
}
