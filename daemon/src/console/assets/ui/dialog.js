// Modal dialogs. The browser traps the focus, closes on Escape and gives the focus back.

import { h } from './dom.js';
import { button, form, submit } from './form.js';
import { notice, toast } from './parts.js';

/**
 * `build` gets the function that closes the dialog, and returns its content.
 * One that `stays` shows something that cannot be shown again, so only its own button closes it.
 */
export function openDialog(title, build, { wide = false, stays = false } = {}) {
  let hasInput = false;
  const isBusy = () => dialog.querySelector('form[aria-busy]');
  const onkeydown = (event) => {
    if (event.key !== 'Escape' || !(stays || hasInput || isBusy())) return;
    event.preventDefault();
    if (hasInput) toast('Press Escape again to drop what you typed.');
    hasInput = false;
  };
  const dialog = h(
    'dialog',
    {
      'aria-label': title,
      class: wide && 'wide',
      'data-stays': stays,
      onkeydown,
      oninput: () => (hasInput = true),
      onclose: () => dialog.remove(),
    },
    h('h2', title),
  );
  dialog.append(
    h(
      'div.dialog-body',
      build(() => dialog.close()),
    ),
  );
  document.body.appendChild(dialog).showModal();
  dialog.scrollTop = 0;
}

export const dialogActions = (...buttons) => h('div.row.dialog-actions', buttons);

/** Closes once `action` has succeeded. */
export function formDialog({ title, body, label, action, danger = false, wide = false }) {
  const build = (close) => {
    const actions = dialogActions(
      // What has been sent cannot be called back.
      button('Cancel', () => element.ariaBusy || close()),
      submit(label, { class: danger ? 'primary danger' : 'primary' }),
    );
    const element = form(() => action().then(close), body, actions);
    return element;
  };
  openDialog(title, build, { wide });
}

export const confirmDialog = (title, consequence, label, action) =>
  formDialog({ title, body: h('p', consequence), label, action, danger: true });

export function closeDialogs(selector = 'dialog') {
  for (const dialog of document.querySelectorAll(selector)) dialog.close();
}

/** Says "Saved" only where the daemon has no doubt. `help` may add a way to mend what a warning names. */
export function reportSaved(name, warnings = [], help = () => []) {
  if (warnings.length === 0) return toast(`Saved ${name}.`);
  const build = (close) => [
    warnings.map((text) => notice('warn', text, ...help(text, close))),
    dialogActions(button('Close', close)),
  ];
  // After the dialog that saved has closed, and given its focus back.
  setTimeout(() => openDialog(`${name} is stored, but may not do what you meant`, build, { wide: true }));
}
