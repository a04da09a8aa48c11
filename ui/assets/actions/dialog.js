// Runs an action: says what it will do, has the name typed if data is at stake, sends it, and shows a refusal.
import { h, patch } from '../dom.js';
import { prose } from '../parts.js';
import { actions } from './actions.js';

const dialog = document.querySelector('dialog');
const form = dialog.querySelector('form');
// open is {action, subject, fields}, with the plan for what the form says now, or an error. It is replaced at each change, so that a late answer is dropped.
let open;

const values = () => Object.fromEntries(new FormData(form));
const mayGo = () => Boolean(open.plan) && !open.sending && !open.done && (!open.plan.name || values().confirmation === open.plan.name);

function draw() {
  const { action, subject, fields, plan, error, done } = open;
  patch(form,
    h('h2', { id: 'dialog-title' }, `${action.label}: `, h('bdi', subject.name ?? subject.id)),
    h('div', { 'data-key': 'fields' }, [fields].flat().map((field) => field?.cloneNode?.(true))),
    h('div', { 'data-key': 'says', 'aria-live': 'polite' },
      plan?.says.map((text) => text && h('p', text)), !plan && !error && h('p.muted', 'Asking what this would do…'), error && h('p.error', prose(error)), done && h('p', h('strong', done))),
    plan?.name && !done && h('label', h('span', 'To go on, type ', h('code', plan.name)), h('input', { name: 'confirmation', autocomplete: 'off', spellcheck: 'false' })),
    h('div.buttons', { 'data-key': 'buttons' },
      h('button', { type: 'button', name: 'close' }, done ? 'Close' : 'Cancel'),
      h('button.primary', { name: 'go', disabled: !mayGo() }, action.label)));
}

// update draws the changes that the work comes to, unless something has overtaken it.
async function update(before, work) {
  const mine = (open = { ...open, error: null, ...before });
  draw();
  const after = await work(mine).catch((error) => ({ error: error.message }));
  if (open !== mine) return false;
  open = { ...mine, ...after };
  draw();
  return !after.error;
}

const replan = () => update({ plan: null }, async ({ action, subject }) => ({ plan: await action.plan(subject, values()) }));

document.addEventListener('click', async ({ target }) => {
  if (target.matches('dialog [name=close]')) dialog.close();
  const button = target.closest('[data-opens]');
  if (!button) return;
  const { name, subject, allowed } = JSON.parse(button.dataset.opens);
  form.replaceChildren();
  open = { action: actions[name], subject };
  const drawn = update({}, async ({ action }) => ({ fields: await action.fields?.(subject, allowed) }));
  dialog.showModal();
  if (await drawn) replan();
});

form.addEventListener('input', ({ target }) => (target.name === 'confirmation' ? draw() : replan()));

form.addEventListener('submit', async () => {
  if (!mayGo()) return;
  const sent = await update({ sending: true }, async ({ plan }) => {
    const { data, error, status } = await plan.send();
    if (error) return { sending: false, error: status === 0 ? `${error} The request may have arrived all the same.` : error };
    return { done: data.Warnings };
  });
  if (sent && !open.done) dialog.close();
});
