// Agents: who may call, and the switch that stops one.

import { get, patch, post, remove } from '../api.js';
import { app, href, inOrg, needsGlobalWrite, needsWrite } from '../app.js';
import { confirmDialog, dialogActions, formDialog, openDialog } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { button, codeInput, edits, field, input } from '../ui/form.js';
import { date } from '../ui/format.js';
import { badge, empty, notice, pageHeader, toast } from '../ui/parts.js';
import { listing, rowButton } from '../ui/table.js';

export async function agents({ signal }) {
  const changed = () => list.reload();
  const list = listing({
    title: 'Agents',
    signal,
    load: () => get(inOrg('agents')),
    text: (agent) => [agent.id, agent.uid, agent.frozen ? 'frozen' : 'active'].join(' '),
    columns: [
      {
        title: 'Agent',
        sort: (agent) => agent.id,
        cell: (agent) => h('a', { href: href('activity', { agent: agent.id }) }, h('strong', agent.id)),
      },
      { title: 'State', sort: (agent) => agent.frozen, cell: (agent) => badge(agent.frozen ? 'frozen' : 'active') },
      { title: 'Known by', cell: (agent) => (agent.uid === null ? 'Token' : `Token or uid ${agent.uid}`) },
      { title: 'Added', sort: (agent) => agent.created_at, cell: (agent) => date(agent.created_at) },
      { class: 'actions', cell: (agent) => actions(agent, changed) },
    ],
    actions: button('Add agent', () => addDialog(changed), { class: 'primary', ...needsWrite() }),
    whenEmpty: empty(
      'No agents yet',
      'Add one for each program that you run, to give it its own token, rules and records.',
    ),
  });
  await list.reload();
  return [
    pageHeader('Agents', 'The programs that call tools. Freezing one refuses all that it sends until you thaw it.'),
    list.element,
  ];
}

function actions({ id, frozen, workspace, home }, changed) {
  const edit = () => {
    const [inWorkspace, inHome] = [workspace, home].map((value) => codeInput({ value }));
    const edited = edits(() => ({ workspace: inWorkspace.value.trim() || null, home: inHome.value.trim() || null }));
    const body = [
      field('Workspace', inWorkspace, 'What $WORKSPACE stands for in rules, unless a run has its own.'),
      field('Home', inHome, 'What ~ stands for.'),
    ];
    formDialog({
      title: `Edit ${id}`,
      body,
      label: 'Save',
      action: () => patch(inOrg('agents', id), edited()).then(changed),
    });
  };
  const mint = () =>
    confirmDialog(`Make a further token for ${id}?`, 'It is a run of its own, and lasts 30 days.', 'Make token', () =>
      post(inOrg('agents', id, 'tokens'), {}).then(tokenDialog),
    );
  const flip = async () => {
    await post(inOrg('agents', id, frozen ? 'thaw' : 'freeze'));
    toast(`${id} is ${frozen ? 'active again' : 'frozen'}.`);
    await changed();
  };
  const rotate = () =>
    confirmDialog(`Rotate the token of ${id}?`, 'All of its tokens end at once, and you get a new one.', 'Rotate', () =>
      post(inOrg('agents', id, 'rotate')).then(tokenDialog),
    );
  const drop = () =>
    confirmDialog(`Remove ${id}?`, 'Its tokens end at once. Its records stay.', 'Remove', () =>
      remove(inOrg('agents', id)).then(changed),
    );
  return [
    rowButton(frozen ? 'Thaw' : 'Freeze', id, flip, needsWrite()),
    rowButton('Edit', id, edit, needsWrite()),
    rowButton('New token', id, mint, needsWrite()),
    rowButton('Rotate token', id, rotate, needsWrite()),
    rowButton('Remove', id, drop, needsWrite()),
  ];
}

function addDialog(changed) {
  const id = codeInput({ required: true });
  const uid = input({ type: 'number', min: 0, ...needsGlobalWrite() });
  const action = async () => {
    tokenDialog(await post(inOrg('agents'), { id: id.value.trim(), uid: uid.value ? uid.valueAsNumber : undefined }));
    await changed();
  };
  const body = [
    field('ID', id, 'Rules and records name the agent by it.'),
    field('Unix uid', uid, 'Optional. Every process of that user is this agent, with no token.'),
    app.status.anonymous &&
      notice('info', 'Callers with no credentials are served now. By default, adding the first agent ends that.'),
  ];
  formDialog({ title: 'Add agent', body, label: 'Add agent', action });
}

function tokenDialog({ id, token, notice: consequence }) {
  const shown = codeInput({ value: token, readonly: true, onfocus: () => shown.select() });
  const copy = async () => {
    await navigator.clipboard.writeText(token);
    copyButton.textContent = 'Copied';
  };
  const copyButton = button('Copy', copy, { hidden: !navigator.clipboard });
  openDialog(
    `Token for ${id}`,
    (close) => [
      field('Token', shown, 'It is shown only this once. It is the password in the agent’s proxy URL.'),
      h('p', 'Or have toolgatectl set everything up:'),
      h('pre', `toolgatectl --org ${app.org} run --agent ${id} -- YOUR-AGENT`),
      consequence && notice('warn', consequence),
      dialogActions(copyButton, button('Done', close, { class: 'primary' })),
    ],
    { wide: true, stays: true },
  );
}
