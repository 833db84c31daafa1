// Modal dialogs. The browser traps the focus, closes on Escape and gives the focus back.

import { h } from './dom.js';
import { button, form, submit } from './form.js';

/** `build` gets the function that closes the dialog, and returns its content. */
export function openDialog(title, build, { wide = false } = {}) {
  const dialog = h(
    'dialog',
    { 'aria-label': title, class: wide && 'wide', onclose: () => dialog.remove() },
    h('h2', title),
  );
  dialog.append(
    h(
      'div.dialog-body',
      build(() => dialog.close()),
    ),
  );
  document.body.appendChild(dialog).showModal();
}

export const dialogActions = (...buttons) => h('div.row.dialog-actions', buttons);

/** Closes once `action` has succeeded. */
export function formDialog({ title, body, label, action, danger = false, wide = false }) {
  const build = (close) => {
    const actions = dialogActions(
      button('Cancel', close),
      submit(label, { class: danger ? 'primary danger' : 'primary' }),
    );
    return form(() => action().then(close), body, actions);
  };
  openDialog(title, build, { wide });
}

export const confirmDialog = (title, consequence, label, action) =>
  formDialog({ title, body: h('p', consequence), label, action, danger: true });

export function closeDialogs() {
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
}
