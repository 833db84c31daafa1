// One audit record, and the way from it to a new rule.

import { app, href, needsWrite } from '../app.js';
import { pretty } from '../json.js';
import { dialogActions, openDialog } from '../ui/dialog.js';
import { code, h } from '../ui/dom.js';
import { button } from '../ui/form.js';
import { SURFACES, dateTime, number, plural, slug } from '../ui/format.js';
import { badge, facts } from '../ui/parts.js';
import { hostRuleDialog, toolRuleDialog } from './rule-dialogs.js';

export const KINDS = { call: 'Tool call', request: 'Request', tunnel: 'Tunnel', change: 'Change', gap: 'Gap' };

export const outcome = (record) => [
  badge(record.kind === 'change' || !record.status ? record.kind : record.status),
  record.monitored && badge('monitor', `Would ${record.verdict ?? 'deny'}`),
];

export function what(record) {
  if (record.kind === 'call') return code(record.tool);
  if (record.kind === 'change')
    return [record.operation, ' ', h('span.muted', record.changes?.map(({ name }) => name).join(', '))];
  if (record.kind === 'gap') return `${plural(record.lost ?? 0, 'record')} could not be written`;
  return [h('span.muted', `${record.method ?? KINDS[record.kind]} `), code(`${record.host ?? ''}${record.path ?? ''}`)];
}

export function recordDialog(record) {
  const optional = (name) => name && code(name);
  const block = (value) => h('pre', { tabindex: 0 }, pretty(value));
  const details = facts({
    Status: h('span.row', outcome(record)),
    [KINDS[record.kind]]: what(record),
    Reason: record.reason,
    Rule: record.rule && (record.org === app.org ? h('a', { href: rulePage(record) }, record.rule) : record.rule),
    Time: dateTime(record.time),
    Org: record.org,
    Agent: optional(record.agent),
    Task: optional(record.task),
    Admin: optional(record.actor),
    Surface: SURFACES[record.surface],
    Host: optional(record.host && [record.host, record.port].filter(Boolean).join(':')),
    'HTTP status': record.http_status,
    Duration: record.duration_ms !== undefined && `${number(record.duration_ms)} ms`,
    'Rules saw': record.names && h('span.row.names', record.names.map(code)),
    Parts: record.parts && h('span.row.names', record.parts.map(partOf)),
    Arguments:
      'arguments' in record
        ? block(record.arguments)
        : record.arguments_sha256 && [
            `${plural(record.arguments_bytes, 'byte')}, SHA-256 `,
            code(record.arguments_sha256),
          ],
    Changes: record.changes && block(record.changes),
    Revision: record.revision,
  });
  const build = (close) => [
    details,
    dialogActions(record.org === app.org && newRuleButtons(record, close), button('Close', close, { autofocus: true })),
  ];
  openDialog(`Record ${record.seq}`, build, { wide: true });
}

function partOf({ name, command, start, path, host }) {
  return h('code', `${name} ${command ?? start ?? path ?? host ?? ''}`.trim());
}

function rulePage({ status, kind, rule }) {
  if (status === 'blocked') return href('blocking');
  return href(kind === 'call' ? 'policy' : 'hosts', { search: rule });
}

/** Each opens a draft that would turn this record's outcome around. */
function newRuleButtons({ kind, status, tool, names = [], host, agent }, close) {
  const action = status === 'denied' ? 'allow' : 'deny';
  const draft = (key, value) => ({ name: slug(`${action} ${value}`), action, subject: agent ?? '*', [key]: value });
  const opens = (label, open) => button(label, () => [close(), open()], needsWrite());
  // A built-in is recorded under one name and judged under another.
  const judgedAs = names.includes(tool) ? tool : (names.at(-1) ?? tool);
  return [
    kind === 'call' && opens('New tool rule', () => toolRuleDialog({ draft: draft('tool', judgedAs), names })),
    host && opens('New host rule', () => hostRuleDialog({ draft: draft('host', host) })),
  ];
}
