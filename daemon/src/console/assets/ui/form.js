// Controls, and forms that show the daemon's answer when it refuses.

import { UNSEEN, code, fill, h } from './dom.js';
import { notice, toast } from './parts.js';

let lastId = 0;
const newId = () => `control-${++lastId}`;
/** Cancels the second click of a double click, which would undo the first or hit what has moved under the pointer. */
function isRepeat(event) {
  if (event.detail > 1) event.preventDefault();
  return event.detail > 1;
}

const VERBATIM = { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' };

export const input = (attributes) => h('input', { type: 'text', ...VERBATIM, ...attributes });
export const codeInput = (attributes) => input({ class: 'mono', ...attributes });
export const textarea = (attributes) => h('textarea', { rows: 3, ...VERBATIM, ...attributes });
export const submit = (label, attributes) =>
  h('button', { type: 'submit', class: 'primary', onclick: isRepeat, ...attributes }, label);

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
  h('input.switch', { type: 'checkbox', role: 'switch', 'aria-label': label, onclick: isRepeat, ...attributes });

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
  const onclick = (event) => isRepeat(event) || once(element, action, (error) => toast(error.message, 'error'));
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
  const element = h('form', { onsubmit, oninput: () => fill(problem) }, children, problem);
  return element;
}

/** A box with one entry on each line. */
export const lineList = (entries = [], attributes) =>
  textarea({ class: 'mono', rows: Math.min(6, entries.length + 1), value: entries.join('\n'), ...attributes });
export const linesOf = (box) =>
  box.value
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);

/** Answers a function that gives only the fields of `read()` that were edited since. The others may be stale. */
export function edits(read) {
  const before = read();
  const differs = ([key, value]) => JSON.stringify(value) !== JSON.stringify(before[key]);
  return () => Object.fromEntries(Object.entries(read()).filter(differs));
}
