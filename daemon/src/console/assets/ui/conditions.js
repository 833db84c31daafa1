// A rule's conditions, which narrow it to some calls or requests.

import { h } from './dom.js';

/** Nothing for a rule with no conditions. */
export const conditions = ({ when = {} }) =>
  Object.entries(when).map(([kind, texts]) =>
    h('div.row.names', [h('span.muted', kind), texts.map((text) => h('code', text))]),
  );

export const conditionsText = ({ when = {} }) => Object.values(when).flat().join(' ');
