// The button that opens an action, which is off unless the servers say that the token may ask for it.
import { h } from '../dom.js';
import { actions } from './actions.js';

export const rights = (namespace) => ({ path: ['overview', 'rights'], params: { namespace }, every: 10_000 });

export function action(name, { data: allowed = [] }, subject) {
  const { label, route } = actions[name];
  const opens = JSON.stringify({ name, subject, allowed: allowed.filter((r) => Object.values(actions).some((other) => other.route === r)) });
  const refused = !allowed.includes(route);
  return h('button', { type: 'button', name, 'data-key': `${name} ${subject.backup ?? subject.version ?? subject.id}`, 'data-opens': opens, disabled: refused, title: refused && 'This token may not' }, `${label}…`);
}
