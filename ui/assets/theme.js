// The theme is the system's, unless the user has asked for the other one.

const key = 'pannier.theme';
const root = document.documentElement;
const button = document.getElementById('theme');
const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const system = () => (prefersDark.matches ? 'dark' : 'light');
const other = () => (root.dataset.theme === 'dark' ? 'light' : 'dark');

function apply() {
  root.dataset.theme = localStorage.getItem(key) ?? system();
  button.textContent = other() === 'dark' ? 'Dark' : 'Light';
  button.ariaLabel = `Switch to the ${other()} theme`;
}

button.addEventListener('click', () => {
  if (other() === system()) localStorage.removeItem(key);
  else localStorage.setItem(key, other());
  apply();
});
prefersDark.addEventListener('change', apply);
apply();
