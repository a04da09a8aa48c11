// Views describe a page with h, and patch makes the document match. A string only ever becomes a text node.

// h('a.name', {href}, 'text', …) makes an element. Children that are null, false or empty are left out.
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const element = document.createElement(tag);
  const { style = {}, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value) || name === 'value') element.setAttribute(name, value);
  }
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  if (classes.length) element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

const present = (value) => value != null && value !== false && value !== '';

// patch changes only what differs, so that focus, selection and typed text outlive an update.
export function patch(parent, ...content) {
  patchChildren(parent, h('div', content));
}

function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  for (const child of [...old.childNodes]) {
    if (!keys.has(keyOf(child))) child.remove();
  }
  wanted.forEach((next, i) => {
    const current = old.childNodes[i];
    if (current && keyOf(current) === keyOf(next)) patchNode(current, next);
    else old.insertBefore(next, current ?? null);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

// A link or a button under the user's finger must never turn into another one.
const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.dataset?.copy ?? ''}`;

function patchNode(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (usersOwn.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === 'style') old.style.cssText = fresh.style.cssText; // the policy forbids the attribute
    else old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

const usersOwn = new Set(['open', 'data-copied']);
