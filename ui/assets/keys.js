// Shortcuts. All that they do can be done with Tab and Enter too.

const one = (selector) => document.querySelector(selector);

function search() {
  if (!one('input[type=search]')) one('nav a[href="/ui/volumes"]').click();
  one('input[type=search]').focus();
}

function moveBy(rows) {
  const links = [...document.querySelectorAll('main :is(tbody tr, .item)')].map((row) => row.querySelector('a')).filter(Boolean);
  links[Math.max(0, links.indexOf(document.activeElement) + rows)]?.focus();
}

const shortcuts = new Map([['/', search], ['j', () => moveBy(1)], ['k', () => moveBy(-1)]]);
for (const link of document.querySelectorAll('nav [aria-keyshortcuts]')) {
  shortcuts.set(link.ariaKeyShortcuts, () => link.click());
}

document.addEventListener('keydown', (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || one('dialog[open]')) return;
  const inField = event.target.matches('input, select');
  const action = inField ? event.key === 'Escape' && (() => one('main').focus()) : shortcuts.get(event.key);
  if (!action) return;
  event.preventDefault();
  action();
});
