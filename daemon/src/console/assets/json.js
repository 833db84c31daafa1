// JSON as the agent wrote it: an admin must not approve one account number and be shown another.

import { UNSEEN } from './ui/dom.js';

/** Keeps each number as it was written, where JavaScript would write it in another way. */
export function parseExact(text) {
  return JSON.parse(text, (_key, value, context) =>
    typeof value === 'number' && context && String(value) !== context.source ? JSON.rawJSON(context.source) : value,
  );
}

/** For a figure, which may have come as `1.0`. */
export const asNumber = (value) => (value?.rawJSON ? Number(value.rawJSON) : value);

/** Indented, with what cannot be seen written as escapes. It parses back to the same value. */
export function pretty(value) {
  const escape = (run) =>
    run
      .split('')
      .map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`)
      .join('');
  return JSON.stringify(value, null, 2).replace(UNSEEN, escape);
}

/** The JSON text of `fields` plus `arguments`, which go to the daemon exactly as they were typed. */
export function withArguments(fields, typed) {
  try {
    JSON.parse(typed);
  } catch (error) {
    throw new Error(`The arguments are not valid JSON: ${error.message}`);
  }
  const rest = JSON.stringify(fields).slice(1, -1);
  return `{"arguments":${typed}${rest && `,${rest}`}}`;
}
