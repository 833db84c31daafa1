// Registries: the named MCP servers and A2A peers.

import { get, patch, post, remove } from '../api.js';
import { inOrg, needsWrite } from '../app.js';
import { confirmDialog, formDialog } from '../ui/dialog.js';
import { code, h } from '../ui/dom.js';
import { button, checkbox, codeInput, field, input } from '../ui/form.js';
import { empty, pageHeader } from '../ui/parts.js';
import { listing, rowButton } from '../ui/table.js';

const REGISTRIES = [
  { path: 'servers', title: 'MCP servers', noun: 'server', example: 'mcp:github:*', hasHints: true },
  { path: 'peers', title: 'A2A peers', noun: 'peer', example: 'a2a:billing' },
];

export async function registries() {
  const lists = REGISTRIES.map(registryList);
  await Promise.all(lists.map((list) => list.reload()));
  return [
    pageHeader(
      'Registries',
      'Names for the servers and peers that agents call. A name holds however an agent reaches that URL.',
    ),
    lists.map((list) => list.element),
  ];
}

function registryList(registry) {
  const { path, title, noun, example } = registry;
  const changed = () => list.reload();
  const drop = ({ name }) =>
    confirmDialog(`Remove ${name}?`, `Rules that name this ${noun} stop matching calls to its URL.`, 'Remove', () =>
      remove(inOrg(path, name)).then(changed),
    );
  const actions = (entry) => [
    rowButton('Edit', entry.name, () => entryDialog(registry, changed, entry), needsWrite()),
    rowButton('Remove', entry.name, () => drop(entry), needsWrite()),
  ];
  const list = listing({
    title,
    load: () => get(inOrg(path)),
    text: (entry) => `${entry.name} ${entry.url}`,
    columns: [
      {
        title: 'Name',
        class: 'quarter',
        sort: (entry) => entry.name,
        cell: (entry) => [h('strong', entry.name), entry.trusted && h('span.tag', 'trusted')],
      },
      { title: 'URL', class: 'half', sort: (entry) => entry.url, cell: (entry) => code(entry.url) },
      { title: 'Credential', cell: (entry) => (entry.has_credential ? 'Stored' : h('span.muted', 'None')) },
      { class: 'actions', cell: actions },
    ],
    actions: button(`Add ${noun}`, () => entryDialog(registry, changed), needsWrite()),
    whenEmpty: empty(`No ${title}`, [`Add a ${noun} to write rules such as `, code(example), '.']),
  });
  return list;
}

function entryDialog({ path, noun, hasHints }, changed, entry) {
  const name = input({ value: entry?.name, required: true, disabled: Boolean(entry) });
  const url = codeInput({ value: entry?.url, required: true, placeholder: 'https://' });
  const secret = input({
    type: 'password',
    autocomplete: 'new-password',
    placeholder: entry?.has_credential ? 'Unchanged' : 'None',
  });
  const header = codeInput({ placeholder: 'Authorization' });
  const trusted = checkbox('Trust its tool annotations, such as read-only and destructive', {
    checked: entry?.trusted,
  });
  const forget = checkbox('Remove the stored credential');

  async function action() {
    const fields = { url: url.value.trim(), trusted: hasHints && trusted.control.checked };
    if (secret.value) fields.credential = { secret: secret.value.trim(), header: header.value.trim() || undefined };
    else if (forget.control.checked) fields.credential = null;
    await (entry ? patch(inOrg(path, entry.name), fields) : post(inOrg(path), { name: name.value.trim(), ...fields }));
    await changed();
  }

  const body = [
    field('Name', name),
    field('URL', url),
    h(
      'div.pair',
      field('Credential', secret, 'Never shown again.'),
      field('Header', header, 'Left empty, it is sent as a Bearer.'),
    ),
    entry?.has_credential && forget,
    hasHints && trusted,
  ];
  formDialog({ title: `${entry ? 'Edit' : 'Add'} ${noun}`, body, label: 'Save', action });
}
