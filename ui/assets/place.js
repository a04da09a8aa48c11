// Keeps the reader's place, which is the focus and the scroll, with each entry of the history.

const main = document.getElementById('main');
const controls = () => [...main.querySelectorAll('a, button, input, select, summary')];
// A link of the pager leads elsewhere on each page, and so has a name.
const nameOf = (control) => control.dataset.focus ?? control.getAttribute('href') ?? control.name ?? control.textContent;

let wanted;
history.scrollRestoration = 'manual';

export const place = () => ({ scroll: scrollY, focus: controls().includes(document.activeElement) ? nameOf(document.activeElement) : null });

export function want(next) {
  wanted = next;
}

// savePlace waits until the page has the place that it is to have, so as not to lose that.
export function savePlace() {
  if (!wanted) history.replaceState(place(), '');
}

// restorePlace is called after each drawing, and tries for as long as the page is loading.
export function restorePlace(loaded) {
  if (!wanted) return;
  const control = controls().find((candidate) => nameOf(candidate) === wanted.focus);
  const goal = wanted;
  (control ?? main).focus({ preventScroll: true });
  scrollTo(0, goal.scroll);
  wanted = loaded ? null : goal;
}

addEventListener('scrollend', savePlace);
// A reader who moves on is not taken back.
main.addEventListener('focusin', () => {
  wanted = null;
  savePlace();
});
