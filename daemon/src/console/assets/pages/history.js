// The revisions of the org's rules, and the rules as one file.

import { get, post, send } from '../api.js';
import { inOrg, needsOwnRules } from '../app.js';
import { pretty } from '../json.js';
import { confirmDialog, formDialog, reportSaved } from '../ui/dialog.js';
import { code, h } from '../ui/dom.js';
import { button, field, textarea } from '../ui/form.js';
import { dateTime, plural } from '../ui/format.js';
import { empty } from '../ui/parts.js';
import { listing, rowButton } from '../ui/table.js';
import { policyHeader } from './policy.js';

const SHOWN = 8;

function summary(changes) {
  const one = ({ kind, name, before, after }) => `${!before ? 'adds' : after ? 'changes' : 'removes'} ${kind} ${name}`;
  const more = changes.length > SHOWN ? `, and ${changes.length - SHOWN} more` : '';
  return changes.slice(0, SHOWN).map(one).join(', ') + more;
}

export async function history({ signal }) {
  const applied = (answer) => {
    reportSaved(`revision ${answer.revision}`, answer.warnings);
    return list.reload();
  };
  const rollBack = ({ revision }) =>
    confirmDialog(
      `Go back to revision ${revision}?`,
      'Every later change to the rules is undone, as a new revision.',
      'Roll back',
      () => post(inOrg('history', revision, 'rollback')).then(applied),
    );
  async function editAll() {
    const text = textarea({ class: 'mono', rows: 18, value: pretty(await get(inOrg('rules'))) });
    const action = async () => {
      const { changes } = (await send('POST', inOrg('rules', 'diff'), text.value)).data;
      if (changes.length === 0) throw new Error('That would change nothing.');
      const apply = async () => applied((await send('PUT', inOrg('rules'), text.value)).data);
      setTimeout(() =>
        confirmDialog(`Apply ${plural(changes.length, 'change')}?`, `It ${summary(changes)}.`, 'Apply', apply),
      );
    };
    const body = field(
      'Rules file',
      text,
      'In JSON, as toolgatectl export --json writes it. All of the change holds, or none.',
    );
    formDialog({ title: 'All rules', body, label: 'Review changes', action, wide: true });
  }
  const list = listing({
    title: 'History',
    signal,
    load: () => get(inOrg('history')),
    text: (row) => [row.actor, row.operation, ...row.changes.map(({ name }) => name)].join(' '),
    columns: [
      { title: 'Revision', class: 'number', cell: (row) => row.revision },
      { title: 'Time', class: 'tight', cell: (row) => dateTime(row.time) },
      { title: 'Who', cell: (row) => code(row.actor) },
      { title: 'What', cell: (row) => h('div.clamp', summary(row.changes)) },
      {
        class: 'actions',
        cell: (row) => rowButton('Roll back', `to ${row.revision}`, () => rollBack(row), needsOwnRules()),
      },
    ],
    actions: button('Edit all rules', editAll, needsOwnRules()),
    whenEmpty: empty('No changes yet', 'Each change to the rules appears here.'),
  });
  await list.reload();
  return [policyHeader('history'), list.element];
}
