// Makes the Copy buttons work.

document.addEventListener('click', async ({ target }) => {
  const button = target.closest('[data-copy]');
  if (!button) return;
  try {
    await navigator.clipboard.writeText(button.dataset.copy);
  } catch {
    // Over plain HTTP there is no clipboard API. If this fails too, the command is at least selected.
    getSelection().selectAllChildren(button.previousElementSibling);
    if (!document.execCommand('copy')) return;
  }
  button.dataset.copied = '';
  setTimeout(() => delete button.dataset.copied, 1500);
});
