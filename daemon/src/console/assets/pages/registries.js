// Registries: the named MCP servers and A2A peers, and the tools of a pinned server.

import { get, patch, post } from '../api.js';
import { app, inOrg, needsOwnRules, needsWrite } from '../app.js';
import { collection } from '../ui/collection.js';
import { dialogActions, formDialog, openDialog, reportSaved } from '../ui/dialog.js';
import { code, fill, h } from '../ui/dom.js';
import { button, checkbox, codeInput, edits, field, input } from '../ui/form.js';
import { badge, empty, pageHeader } from '../ui/parts.js';
import { rowButton } from '../ui/table.js';
import { managedNotice } from './policy.js';

const REGISTRIES = [
  { path: 'servers', title: 'MCP servers', noun: 'server', example: 'mcp:github:*', isMcp: true },
  { path: 'peers', title: 'A2A peers', noun: 'peer', example: 'a2a:billing' },
];

export async function registries({ signal }) {
  const summary = 'Names for the servers and peers that agents call. A name holds however an agent reaches that URL.';
  return [
    pageHeader('Registries', summary),
    managedNotice(),
    await Promise.all(REGISTRIES.map((it) => registryList(it, signal))),
  ];
}

function registryList(registry, signal) {
  const { path, title, noun, example, isMcp } = registry;
  const load = async () => {
    const [entries, { changed_servers }] = await Promise.all([get(inOrg(path)), get('/api/status')]);
    const hasChanged = (name) => isMcp && changed_servers.some(({ org, server }) => org === app.org && server === name);
    return entries.map((entry) => ({ ...entry, changed: hasChanged(entry.name) }));
  };
  const name = (entry) => [
    h('strong', entry.name),
    ['trusted', 'pinned'].map((word) => entry[word] && h('span.tag', word)),
    entry.changed && [' ', badge('changed', 'Tools changed')],
  ];
  // A query may hold a key.
  const place = (entry) => (entry.stdio ? h('span.muted', 'On stdio') : code(entry.url.replace(/\?.*/, '?…')));
  return collection({
    path,
    noun,
    title,
    signal,
    load,
    drop: 'Remove',
    consequence: `Rules that name this ${noun} stop matching calls to its URL.`,
    edit: (entry, done) => entryDialog(registry, done, entry),
    more: (entry, done) => entry.pinned && rowButton('Tools', `of ${entry.name}`, () => toolsDialog(entry.name, done)),
    rights: needsOwnRules,
    columns: () => [
      { title: 'Name', class: 'quarter', sort: (entry) => entry.name, cell: name },
      { title: 'URL', class: 'half', sort: (entry) => entry.url, cell: place },
      { title: 'Credential', cell: (entry) => (entry.has_credential ? 'Stored' : h('span.muted', 'None')) },
    ],
    whenEmpty: empty(`No ${title}`, [`Add a ${noun} to write rules such as `, code(example), '.']),
  });
}

function entryDialog({ path, noun, isMcp }, done, entry) {
  const name = input({ value: entry?.name, required: true, disabled: Boolean(entry) });
  const url = codeInput({ value: entry?.url, disabled: entry?.stdio, placeholder: 'https://' });
  const secret = input({
    type: 'password',
    autocomplete: 'new-password',
    placeholder: entry?.has_credential ? 'Unchanged' : 'None',
  });
  const header = codeInput({ value: entry?.credential_header, placeholder: 'Authorization' });
  const trusted = checkbox('Trust its tool annotations, such as read-only and destructive', {
    checked: entry?.trusted,
  });
  const pinned = checkbox('Pin its tools: hide any that changes until it is accepted', { checked: entry?.pinned });
  const stdio = checkbox('It runs behind mcp-stdio, and has no URL');
  const forget = checkbox('Remove the stored credential');
  const read = () => ({ url: url.value.trim(), trusted: trusted.control.checked, pinned: pinned.control.checked });
  const edited = edits(read);

  function credential() {
    const hasNewHeader = header.value.trim() !== (entry?.credential_header ?? '');
    if (forget.control.checked && secret.value) throw new Error('Either type a credential or remove it, not both.');
    if (forget.control.checked) return null;
    if (hasNewHeader && !secret.value)
      throw new Error('Type the credential too: it goes only to the header that it was given for.');
    return secret.value ? { secret: secret.value.trim(), header: header.value.trim() || undefined } : undefined;
  }
  async function action() {
    const saved = await (entry
      ? patch(inOrg(path, entry.name), { ...edited(), credential: credential() })
      : post(inOrg(path), {
          name: name.value.trim(),
          ...read(),
          stdio: stdio.control.checked,
          credential: credential(),
        }));
    reportSaved(saved.name, saved.warnings);
    await done();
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
    isMcp && [trusted, pinned, !entry && stdio],
  ];
  formDialog({ title: `${entry ? 'Edit' : 'Add'} ${noun}`, body, label: 'Save', action });
}

async function toolsDialog(server, done) {
  const list = h('div.page');
  // By its digest, so that what is accepted is what was shown.
  const accept = async ({ name, sha256 }) => {
    show(await post(inOrg('servers', server, 'accept'), { tool: name, sha256 }));
    await done();
  };
  const line = (text) => h('span.line', { 'data-word': { '+': 'allow', '-': 'deny' }[text[0]] }, text);
  const one = (tool) =>
    h('section.page', [
      h(
        'div.row',
        code(tool.name),
        badge(tool.state),
        tool.difference && rowButton('Accept', tool.name, () => accept(tool), needsWrite()),
      ),
      tool.difference && h('pre', { tabindex: 0 }, tool.difference.trimEnd().split('\n').map(line)),
    ]);
  const show = (tools) =>
    fill(
      list,
      tools.length > 0
        ? tools.toSorted((a, b) => !a.difference - !b.difference).map(one)
        : 'No list has passed yet. The first whole one is pinned.',
    );
  show(await get(inOrg('servers', server, 'tools')));
  openDialog(`Tools of ${server}`, (close) => [list, dialogActions(button('Close', close))], { wide: true });
}
