// Two edits of the guard: how they differ, and both together.

import { code } from '../ui/dom.js';

const FIELDS = ['name', 'enabled', 'pattern', 'message', 'surfaces'];
const byId = ({ rules }) => new Map(rules.map((rule) => [rule.id, rule]));
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const isSameRule = (one, other) => one && other && FIELDS.every((key) => isSame(one[key], other[key]));
const isReordered = (was, is) =>
  !isSame(
    [...was.keys()].filter((id) => is.has(id)),
    [...is.keys()].filter((id) => was.has(id)),
  );

/** What the other save did, so that nobody overwrites it blind. */
export function differences(before, after) {
  const [was, is] = [before, after].map(byId);
  const verb = (id) => (!was.has(id) ? 'added' : is.has(id) ? 'changed' : 'deleted');
  const touched = [...new Set([...was.keys(), ...is.keys()])].filter((id) => !isSameRule(was.get(id), is.get(id)));
  return [
    before.enabled !== after.enabled && `They turned call blocking ${after.enabled ? 'on' : 'off'}. `,
    ...touched.map((id) => [`They ${verb(id)} `, code(id), '. ']),
    isReordered(was, is) && 'They reordered the rules.',
  ].filter(Boolean);
}

/** Field by field. A rule that one side deleted and the other changed stays. */
export function merge(base, mine, theirs) {
  const [was, my, their] = [base, mine, theirs].map(byId);
  const pick = (key, before, own, other) => [key, isSame(own[key], before[key]) ? other[key] : own[key]];
  const one = (id) => {
    const [before, own, other] = [was, my, their].map((rules) => rules.get(id));
    if (own && other)
      return before ? Object.fromEntries([['id', id], ...FIELDS.map((key) => pick(key, before, own, other))]) : own;
    return !isSameRule(before, own ?? other) && (own ?? other);
  };
  const order = isReordered(was, my) ? [...my.keys(), ...their.keys()] : [...their.keys(), ...my.keys()];
  const rules = [...new Set(order)].map(one).filter(Boolean);
  return structuredClone({ enabled: pick('enabled', base, mine, theirs)[1], rules });
}
