// A rule's conditions, which narrow it to some calls or requests.

import { h } from './dom.js';
import { field, lineList, linesOf } from './form.js';

/** Nothing for a rule with no conditions and no labels. */
export const conditions = ({ when = {}, marks }) =>
  Object.entries({ ...when, ...(marks && { marks }) }).map(([kind, texts]) =>
    h('div.row.names', [h('span.muted', kind), texts.map((text) => h('code', text))]),
  );

/** `kinds` has each list's label and hint. `read()` leaves the empty ones out. */
export function conditionFields(kinds, when = {}) {
  const boxes = Object.keys(kinds).map((kind) => [kind, lineList(when[kind])]);
  const fields = boxes.map(([kind, box]) => field(kinds[kind][0], box, kinds[kind][1]));
  const lists = () => boxes.map(([kind, box]) => [kind, linesOf(box)]);
  return {
    element: h(
      'details',
      { open: Object.keys(when).length > 0 },
      h('summary', 'Conditions, one on each line'),
      h('div.pair', fields),
    ),
    read: () => Object.fromEntries(lists().filter(([, lines]) => lines.length > 0)),
  };
}
