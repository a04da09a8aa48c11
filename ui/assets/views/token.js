// Takes, shows and forgets the ACL token.
import { token } from '../api.js';
import { h } from '../dom.js';
import { clock, instant } from '../format.js';
import { card, empty, facts, heading, loaded, tokenForm } from '../parts.js';

export const title = () => 'Token';

export const sources = () => ({ self: { path: ['acl', 'token', 'self'], every: 30_000 } });

export function render({ self }) {
  const aclsOff = self.status === 400;
  return [
    heading('Token'),
    token() && card('In use', null, loaded(self, describe), h('form.token', h('button', 'Forget this token'))),
    aclsOff
      ? h('section.card', empty('This cluster has ACLs turned off, so it needs no token.'))
      : card(token() ? 'Use another' : 'No token is in use', null, tokenForm()),
  ];
}

const describe = (self) => facts({
  Name: self.Name,
  Type: self.Type,
  Policies: self.Policies?.join(', '),
  Accessor: h('code', self.AccessorID),
  Expires: self.ExpirationTime && clock(instant(self.ExpirationTime)),
});
