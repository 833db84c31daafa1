// Secrets: the keys that the daemon holds, and what becomes of a key that an agent sends out.

import { get, patch, post, put } from '../api.js';
import { href, inOrg, needsOwnRules, needsWrite } from '../app.js';
import { NAME, collection } from '../ui/collection.js';
import { formDialog, reportSaved } from '../ui/dialog.js';
import { code, h } from '../ui/dom.js';
import { button, checkbox, codeInput, edits, field, input, lineList, linesOf, select } from '../ui/form.js';
import { badge, empty, pageHeader, subject } from '../ui/parts.js';
import { liveView } from '../ui/poll.js';
import { subjectField } from './rule-dialogs.js';

const LEAKS = {
  off: 'What agents send is not searched for keys.',
  record: 'A key that an agent sends out is named in the trail, and passes.',
  refuse: 'A request or call with a key is refused. In a request to a model, the key is masked.',
};

export async function secrets({ signal }) {
  const change = (mode) => {
    const choice = select({ off: 'Off', record: 'Record', refuse: 'Refuse' }, { value: mode });
    const action = () => put(inOrg('leaks'), { mode: choice.value }).then(leaks.refresh);
    formDialog({ title: 'Keys that agents send', body: field('Leak check', choice), label: 'Save', action });
  };
  const leaks = liveView(
    signal,
    2000,
    () => get(inOrg('leaks')),
    ({ mode }) =>
      h(
        'section.card.mode-bar',
        { 'aria-label': 'Leaks' },
        badge(mode),
        h('p', LEAKS[mode]),
        button('Change', () => change(mode), needsOwnRules()),
      ),
  );
  const names = (list) => h('span.row.names', list.map(code));
  const list = collection({
    path: 'secrets',
    noun: 'secret',
    title: 'Secrets',
    signal,
    edit: secretDialog,
    rights: needsWrite,
    consequence: 'Its placeholder stops working at once, and its value is gone.',
    columns: () => [
      {
        ...NAME,
        cell: (secret) => [
          NAME.cell(secret),
          secret.aws && h('span.tag', 'AWS'),
          secret.problem && h('div', badge('failed', 'Unusable'), ' ', secret.problem),
        ],
      },
      { title: 'Sent to', cell: (secret) => names([...secret.hosts, ...secret.paths]) },
      { title: 'Variables', cell: (secret) => names(Object.keys(secret.variables)) },
      { title: 'Agent', cell: (secret) => subject(secret.agent) },
    ],
    whenEmpty: empty('No secrets', [
      'Add a key, and ',
      h('a', { href: href('agents') }, 'agents'),
      ' get a placeholder in its place.',
    ]),
  });
  await leaks.refresh();
  return [
    pageHeader('Secrets', 'Keys that the daemon puts in on the way to their hosts. No value is ever shown again.'),
    leaks.elements,
    await list,
  ];
}

function secretDialog(secret, done) {
  const name = input({ value: secret?.name, required: true, disabled: Boolean(secret) });
  const value = input({ type: 'password', autocomplete: 'new-password', placeholder: secret && 'Unchanged' });
  const credential = codeInput({ value: secret?.credential });
  const [hosts, paths] = [lineList(secret?.hosts, { required: true }), lineList(secret?.paths)];
  const variables = lineList(Object.keys(secret?.variables ?? {}), { disabled: secret?.aws });
  const [agent, agentField] = subjectField(secret?.agent);
  const aws = checkbox('An AWS key, as its id and its secret with a space between them');
  const read = () => ({
    hosts: linesOf(hosts),
    paths: linesOf(paths),
    env: linesOf(variables),
    agent: agent.value.trim(),
    value: value.value.trim() || undefined,
    credential: credential.value.trim() || undefined,
  });
  const edited = edits(read);
  async function action() {
    const saved = await (secret
      ? patch(inOrg('secrets', secret.name), edited())
      : post(inOrg('secrets'), { name: name.value.trim(), aws: aws.control.checked, ...read() }));
    reportSaved(saved.name, saved.problem ? [saved.problem] : []);
    await done();
  }
  const body = [
    h('div.pair', field('Name', name), agentField),
    h(
      'div.pair',
      field('Value', value, 'A new host needs it again.'),
      field('Or a credential', credential, 'A systemd credential, or a file in [secrets] dir.'),
    ),
    h('div.pair', field('Hosts', hosts, 'One on each line.'), field('Paths', paths, 'With none, every path.')),
    field('Variables', variables, 'They get the placeholder, such as GH_TOKEN.'),
    !secret && aws,
  ];
  formDialog({ title: `${secret ? 'Edit' : 'Add'} secret`, body, label: 'Save', action, wide: true });
}
