// Controls, and forms that show the daemon's answer when it refuses.

import { UNSEEN, code, fill, h } from './dom.js';
import { notice, toast } from './parts.js';

let lastId = 0;
const newId = () => `control-${++lastId}`;
const VERBATIM = { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' };

export const input = (attributes) => h('input', { type: 'text', ...VERBATIM, ...attributes });
export const codeInput = (attributes) => input({ class: 'mono', ...attributes });
export const textarea = (attributes) => h('textarea', { rows: 3, ...VERBATIM, ...attributes });
export const submit = (label, attributes) => h('button', { type: 'submit', class: 'primary', ...attributes }, label);

/** `choices` is a list of values, or an object from value to label. */
export function options(choices) {
  const pairs = Array.isArray(choices) ? choices.map((value) => [value, value]) : Object.entries(choices);
  // Objects list numeric keys first, but "any" belongs on top.
  pairs.sort(([a], [b]) => (b === '') - (a === ''));
  return pairs.map(([value, label]) => h('option', { value }, label));
}

export const select = (choices, attributes = {}) => h('select', attributes, options(choices));

export const checkbox = (label, attributes) => h('label.check', h('input', { type: 'checkbox', ...attributes }), label);
export const toggle = (label, attributes) =>
  h('input.switch', { type: 'checkbox', role: 'switch', 'aria-label': label, ...attributes });

/** A labelled control. `suggestions` is a list of values, or a promise of one. */
export function field(label, control, hint, suggestions) {
  const help = h('small', { id: newId() });
  const list = suggestions && h('datalist', { id: newId() });
  control.id = newId();
  control.setAttribute('aria-describedby', help.id);
  if (list) {
    control.setAttribute('list', list.id);
    Promise.resolve(suggestions).then(
      (values) => fill(list, options(values)),
      () => list.remove(),
    );
  }
  // A text box cannot mark invisible characters, so the line below it does.
  const showHelp = () =>
    fill(help, control.type === 'text' && control.value.search(UNSEEN) >= 0 ? code(control.value) : hint);
  control.addEventListener('input', showHelp);
  showHelp();
  return h('div.field', h('label', { for: control.id }, label), control, list, help);
}

/** Runs `action` unless the last run is still under way. Disabling the control would cost it the focus. */
async function once(element, action, onError) {
  if (element.ariaBusy) return;
  element.ariaBusy = 'true';
  try {
    await action();
  } catch (error) {
    onError(error);
  } finally {
    element.ariaBusy = null;
  }
}

export function button(label, action, attributes) {
  const onclick = () => once(element, action, (error) => toast(error.message, 'error'));
  const element = h('button', { type: 'button', onclick, ...attributes }, label);
  return element;
}

/** What `action` throws is shown below the children, and all that was typed stays. */
export function form(action, ...children) {
  const problem = h('div.problem');
  const onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    once(element, action, (error) => fill(problem, notice('error', error.message)));
  };
  const element = h('form', { onsubmit }, children, problem);
  return element;
}
