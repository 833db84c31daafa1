// A list of one kind of thing in the org, with Add, Edit and Delete.

import { get, remove } from '../api.js';
import { inOrg, needsOwnRules } from '../app.js';
import { confirmDialog } from './dialog.js';
import { h } from './dom.js';
import { button } from './form.js';
import { listing, rowButton } from './table.js';

export const NAME = { title: 'Name', sort: (row) => row.name, cell: (row) => h('strong', row.name) };

/**
 * `edit(row, done)` opens the dialog, with no row for a new one. `more(row, done)` gives a row's further buttons.
 * The rest goes to `listing`.
 */
export async function collection({
  path,
  noun,
  columns,
  edit,
  more,
  editable = true,
  drop = 'Delete',
  consequence,
  rights = needsOwnRules,
  changed,
  ...rest
}) {
  const done = () => {
    changed?.();
    return list.reload();
  };
  const confirm = ({ name }) =>
    confirmDialog(`${drop} ${name}?`, consequence, drop, () => remove(inOrg(path, name)).then(done));
  const buttons = (row) => [
    more?.(row, done),
    editable && rowButton('Edit', row.name, () => edit(row, done), rights(row)),
    rowButton(drop, row.name, () => confirm(row), rights(row)),
  ];
  const list = listing({
    load: () => get(inOrg(path)),
    text: ({ created_at, updated_at, ...row }) => JSON.stringify(Object.values(row)),
    ...rest,
    columns: [...columns(done), { class: 'actions', cell: buttons }],
    actions: [
      rest.actions?.(done),
      button(`Add ${noun}`, () => edit(undefined, done), { class: 'primary', ...rights() }),
    ],
  });
  await list.reload();
  return list.element;
}
