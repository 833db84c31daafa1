// Tool Policy: the org's tool rules, and beside them its host rules and the kinds of its tools.

import { get, patch, post } from '../api.js';
import { app, href, inOrg, needsGlobalWrite, needsOwnRules } from '../app.js';
import { NAME, collection } from '../ui/collection.js';
import { conditions } from '../ui/conditions.js';
import { formDialog, reportSaved } from '../ui/dialog.js';
import { code, h } from '../ui/dom.js';
import { button, codeInput, field, select, toggle } from '../ui/form.js';
import { badge, empty, notice, pageHeader, subject, toast } from '../ui/parts.js';
import { explainCard } from './explain.js';
import { presetsDialog } from './presets.js';
import { hostRuleDialog, reportRule, toolRuleDialog } from './rule-dialogs.js';

const ACTION = { title: 'Action', sort: (rule) => rule.action, cell: (rule) => badge(rule.action) };
const AGENT = { title: 'Agent', sort: (rule) => rule.subject, cell: (rule) => subject(rule.subject) };
const TABS = { policy: 'Tool rules', hosts: 'Host rules', tools: 'Tool kinds', history: 'History' };
const AT_ONCE = 'It stops applying at once.';

export const managedNotice = () =>
  app.managed &&
  notice(
    'info',
    'The fleet manages this org, so its rules are read-only here. Change them with toolgatectl fleet publish.',
  );

export function policyHeader(current) {
  const tab = ([page, title]) => h('a', { href: href(page), 'aria-current': page === current && 'page' }, title);
  return [
    pageHeader(
      'Tool Policy',
      'Which tools and hosts each agent may use. The most specific rule wins, and a change holds at once.',
    ),
    h('nav.tabs', { 'aria-label': 'Kinds of rule' }, Object.entries(TABS).map(tab)),
    managedNotice(),
  ];
}

function ruleSwitch(rule, done) {
  const onchange = async ({ target }) => {
    try {
      reportRule(await patch(inOrg('tool-policies', rule.name), { enabled: target.checked }), done);
      await done();
    } catch (error) {
      target.checked = rule.enabled;
      toast(error.message, 'error');
    }
  };
  return toggle(`Enable ${rule.name}`, { checked: rule.enabled, onchange, ...needsOwnRules() });
}

export async function toolRules({ params, signal }) {
  const explain = explainCard();
  const tool = (rule) => [
    code(rule.tool),
    [rule.class, rule.limit].map((text) => text && h('span.tag', text)),
    conditions(rule),
  ];
  const list = await collection({
    path: 'tool-policies',
    noun: 'rule',
    title: 'Tool rules',
    signal,
    search: params.search,
    changed: explain.refresh,
    edit: (rule, done) => toolRuleDialog({ rule, done }),
    consequence: AT_ONCE,
    columns: (done) => [
      { title: 'On', class: 'tight', sort: (rule) => rule.enabled, cell: (rule) => ruleSwitch(rule, done) },
      NAME,
      ACTION,
      { title: 'Tool', sort: (rule) => rule.tool, cell: tool },
      AGENT,
      { title: 'Priority', class: 'number', sort: (rule) => rule.priority, cell: (rule) => rule.priority },
    ],
    actions: (done) => button('Presets', () => presetsDialog(done)),
    whenEmpty: empty(
      'No rules, so every tool is allowed',
      'Add a rule, start from a preset, or open a call under Activity and make a rule from it.',
    ),
  });
  return [policyHeader('policy'), explain.element, list];
}

export async function hostRules({ params, signal }) {
  const list = await collection({
    path: 'host-rules',
    noun: 'host rule',
    title: 'Host rules',
    signal,
    search: params.search,
    edit: (rule, done) => hostRuleDialog({ rule, done }),
    consequence: AT_ONCE,
    rights: (rule) => ({ ...(rule?.action === 'tunnel' && needsGlobalWrite()), ...needsOwnRules() }),
    columns: () => [
      NAME,
      ACTION,
      { title: 'Host', sort: (rule) => rule.host, cell: (rule) => [code(rule.host), conditions(rule)] },
      AGENT,
    ],
    whenEmpty: empty(
      'No host rules, so agents may reach any public host',
      'To keep them to a list, deny * and allow each host that they need.',
    ),
  });
  return [policyHeader('hosts'), list];
}

export async function toolMappings({ signal }) {
  const unmapped = await get(inOrg('unmapped-tools'));
  function edit(_, done) {
    const [name, argument] = [codeInput({ required: true }), codeInput({ required: true, value: 'command' })];
    const kind = select(['shell', 'read', 'write', 'fetch']);
    const action = async () => {
      const saved = await post(inOrg('tools'), {
        name: name.value.trim(),
        kind: kind.value,
        field: argument.value.trim(),
      });
      reportSaved(saved.name, saved.warnings);
      await done();
    };
    const body = [
      field('Tool', name, 'Its own name, or mcp:SERVER:TOOL.', unmapped),
      h('div.pair', field('Kind', kind), field('Field', argument, 'The argument with the command, path or address.')),
    ];
    formDialog({ title: 'Add tool', body, label: 'Save', action });
  }
  const list = await collection({
    path: 'tools',
    noun: 'tool',
    title: 'Tool kinds',
    signal,
    edit,
    editable: false,
    consequence: 'Rules on commands and paths stop seeing its calls.',
    columns: () => [
      NAME,
      { title: 'Rules see it as', cell: (tool) => code(`local:${tool.kind}`) },
      { title: 'Field', cell: (tool) => code(tool.field) },
    ],
    whenEmpty: empty(
      'None of your own',
      'The common agents’ tools are known. Add any other that runs commands, or reads or writes files.',
    ),
  });
  const hint =
    unmapped.length > 0 &&
    notice('warn', ['These tools take a command that no rule reads: ', unmapped.map((name) => [code(name), ' '])]);
  return [policyHeader('tools'), hint, list];
}
