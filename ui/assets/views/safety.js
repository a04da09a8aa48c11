// Whether the data is safe: the volumes with no recent backup, no fence, or little room.
import { h } from '../dom.js';
import { count, number } from '../format.js';
import { badge, card, empty, loaded, muted, volumeLink } from '../parts.js';

// Each has its title for when some volume is at risk, and for when none is.
const kinds = {
  backup: ['No recent backup', 'Each has a recent backup'],
  fence: ['No fence', 'None that can leave its node would wait for an operator if that died'],
  room: ['Little room', 'None that is measured is nearly full'],
};
const shownOpen = 5;

export const safety = (result) =>
  card('Is my data safe?', result.data && `${count(result.data.Checked, 'volume')} checked${result.data.Incomplete ? ', and there are more' : ''}`,
    loaded(result, (data) => (data.Checked ? Object.keys(kinds).map((kind) => risks(kind, data, result.fresh)) : empty('There is no volume that you may read.'))));

function risks(kind, { Counts: { [kind]: total }, Risks: all, Incomplete: incomplete }, fresh) {
  const [risky, safe] = kinds[kind];
  if (!total) return h('p.risk.pad', { 'data-key': kind }, fresh && !incomplete ? badge('ok', 'Yes') : badge('idle', 'Unknown'), ' ', safe);
  const listed = all.filter(({ Kind }) => Kind === kind);
  return h('details.risk', { 'data-key': kind, open: total <= shownOpen },
    h('summary.pad', h('span', badge('warn', number(total)), ' ', h('strong', risky))),
    h('ul', listed.map(({ Namespace: namespace, VolumeID: id, Reason: reason }) => h('li', { 'data-key': `${namespace}/${id}` }, volumeLink(namespace, id), muted(`: ${reason}`))),
      total > listed.length && h('li.muted', `And ${number(total - listed.length)} more.`)));
}
