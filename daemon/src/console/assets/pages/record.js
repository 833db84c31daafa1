// One audit record, and the way from it to a new rule.

import { app, href, needsOwnRules } from '../app.js';
import { pretty } from '../json.js';
import { dialogActions, openDialog } from '../ui/dialog.js';
import { code, h } from '../ui/dom.js';
import { button } from '../ui/form.js';
import { SURFACES, dateTime, number, plural, slug, tokens } from '../ui/format.js';
import { badge, facts } from '../ui/parts.js';
import { hostRuleDialog, toolRuleDialog } from './rule-dialogs.js';

export const KINDS = { call: 'Tool call', request: 'Request', tunnel: 'Tunnel', change: 'Change', gap: 'Gap' };

export const outcome = (record) => [
  badge(
    record.withdrawn
      ? 'withdrawn'
      : record.kind === 'began'
        ? 'running'
        : record.kind === 'change' || !record.status
          ? record.kind
          : record.status,
  ),
  record.monitored && badge('monitor', `Would ${record.verdict ?? 'deny'}`),
];

export function what(record) {
  if (record.tool)
    return [
      code(record.tool),
      ' ',
      h(
        'span.muted',
        record.parts
          ?.filter(({ operand }) => !operand)
          .map(textOf)
          .filter(Boolean)
          .join(', '),
      ),
    ];
  if (record.kind === 'change')
    return [record.operation, ' ', h('span.muted', record.changes?.map(({ name }) => name).join(', '))];
  if (record.kind === 'gap')
    return record.lost ? `${plural(record.lost, 'record')} could not be written` : 'Records may be missing';
  return [h('span.muted', `${record.method ?? KINDS[record.kind]} `), code(`${record.host ?? ''}${record.path ?? ''}`)];
}

export function recordDialog(record) {
  const optional = (name) => name && code(name);
  const block = (value) => h('pre', { tabindex: 0 }, pretty(value));
  const details = facts({
    Status: h('span.row', outcome(record)),
    [KINDS[record.kind] ?? KINDS.call]: what(record),
    Reason: record.reason,
    Rule: record.rule && (record.org === app.org ? h('a', { href: rulePage(record) }, record.rule) : record.rule),
    Time: dateTime(record.time),
    Org: record.org,
    Agent: optional(record.agent),
    Task: optional(record.task),
    Run:
      record.run &&
      (record.org === app.org
        ? h('a', { href: href('runs', { id: record.run }) }, code(record.run))
        : code(record.run)),
    Model: optional(record.model),
    Tokens: record.usage && tokens(record.usage),
    Marks: record.marks?.map(code),
    Secrets: record.secrets?.map(code),
    'Key found': optional(record.leak),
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
    h('div', { tabindex: -1, autofocus: true }, details),
    dialogActions(record.org === app.org && newRuleButtons(record, close), button('Close', close)),
  ];
  openDialog(`Record ${record.seq}`, build, { wide: true });
}

const textOf = ({ command, start, path, host }) => command ?? start ?? path ?? host ?? '';
const partOf = (part) => h('code', `${part.name} ${textOf(part)}`.trim());

function rulePage({ status, kind, rule }) {
  if (status === 'blocked') return href('blocking');
  return href(kind === 'call' ? 'policy' : 'hosts', { search: rule });
}

/** A pattern is a name with an optional star, so it cannot stand for just such a name. */
const hasNoPattern = (name) => /[*\p{Cc}]|^\s|[\s…]$/u.test(name) || new Blob([name]).size > 512;
/** Of a path as a glob that matches only that path. */
const literal = (path) => path.replace(/[*?[\]{}]/g, '[$&]');

/** Each opens a draft that would turn this record's outcome around. */
function newRuleButtons({ seq, kind, status, monitored, tool, names = [], parts = [], host, agent }, close) {
  const action = status === 'denied' || monitored ? 'allow' : 'deny';
  const draft = (about, fields) => ({
    name: `${slug(`${action} ${agent ?? ''} ${about}`)}-${seq}`,
    action,
    subject: agent ?? '*',
    ...fields,
  });
  const opens = (label, open, attributes) =>
    button(label, () => [close(), open()], { ...needsOwnRules(), ...attributes });
  // A built-in is recorded under one name and judged under another.
  const judgedAs = names.includes(tool) ? tool : (names.findLast((name) => !name.startsWith('local:')) ?? tool);
  const odd = tool &&
    hasNoPattern(judgedAs) && {
      disabled: true,
      title: 'No pattern matches just this name. Deny * and allow what you know',
    };
  const forPart = ({ name, command, path }) => {
    const when = command ? { command: [command] } : { path: [literal(path)] };
    // Before the presets' rules, which have the default.
    return opens(`Rule for ${command ?? path}`, () =>
      toolRuleDialog({ draft: draft(command ?? path, { tool: name, when, priority: 10 }) }),
    );
  };
  return [
    parts
      .filter((part) => (part.command ?? part.path) && !(part.operand && action === 'deny'))
      .slice(0, 4)
      .map(forPart),
    kind === 'call' &&
      opens(
        'New tool rule',
        () => toolRuleDialog({ draft: draft(judgedAs, { tool: judgedAs, priority: 10 }), names }),
        odd,
      ),
    host && opens('New host rule', () => hostRuleDialog({ draft: draft(host, { host }) })),
  ];
}
