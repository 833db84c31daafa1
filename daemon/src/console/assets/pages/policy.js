// Tool Policy: the org's tool rules, and its host rules beside them.

import { get, patch, remove } from '../api.js';
import { href, inOrg, needsGlobalWrite, needsWrite } from '../app.js';
import { conditions, conditionsText } from '../ui/conditions.js';
import { confirmDialog } from '../ui/dialog.js';
import { code, h } from '../ui/dom.js';
import { button, toggle } from '../ui/form.js';
import { badge, empty, pageHeader, subject, toast } from '../ui/parts.js';
import { listing, rowButton } from '../ui/table.js';
import { explainCard } from './explain.js';
import { presetsDialog } from './presets.js';
import { hostRuleDialog, showWarnings, toolRuleDialog } from './rule-dialogs.js';

const NAME = { title: 'Name', sort: (rule) => rule.name, cell: (rule) => h('strong', rule.name) };
const ACTION = { title: 'Action', sort: (rule) => rule.action, cell: (rule) => badge(rule.action) };
const AGENT = { title: 'Agent', sort: (rule) => rule.subject, cell: (rule) => subject(rule.subject) };

function header(current) {
  const tab = (page, title) => h('a', { href: href(page), 'aria-current': page === current && 'page' }, title);
  return [
    pageHeader(
      'Tool Policy',
      'Which tools and hosts each agent may use. The most specific rule wins, and a change holds at once.',
    ),
    h('nav.tabs', { 'aria-label': 'Kinds of rule' }, tab('policy', 'Tool rules'), tab('hosts', 'Host rules')),
  ];
}

function deleteButton(collection, rule, done, rights) {
  const action = () => remove(inOrg(collection, rule.name)).then(done);
  return rowButton(
    'Delete',
    rule.name,
    () => confirmDialog(`Delete ${rule.name}?`, 'The rule stops applying at once.', 'Delete', action),
    rights,
  );
}

export async function toolRules({ params }) {
  const explain = explainCard();
  const changed = () => {
    explain.refresh();
    return list.reload();
  };
  const switchRule = async (rule, control) => {
    try {
      showWarnings(await patch(inOrg('tool-policies', rule.name), { enabled: control.checked }));
      await changed();
    } catch (error) {
      control.checked = rule.enabled;
      toast(error.message, 'error');
    }
  };
  const enabled = (rule) =>
    toggle(`Enable ${rule.name}`, {
      checked: rule.enabled,
      onchange: ({ target }) => switchRule(rule, target),
      ...needsWrite(),
    });
  const actions = (rule) => [
    rowButton('Edit', rule.name, () => toolRuleDialog({ rule, done: changed }), needsWrite()),
    deleteButton('tool-policies', rule, changed, needsWrite()),
  ];
  const list = listing({
    title: 'Tool rules',
    search: params.search,
    load: () => get(inOrg('tool-policies')),
    text: (rule) =>
      [rule.name, rule.tool, rule.subject, rule.action, rule.class, rule.limit, conditionsText(rule)].join(' '),
    columns: [
      { title: 'On', class: 'tight', sort: (rule) => rule.enabled, cell: enabled },
      NAME,
      ACTION,
      {
        title: 'Tool',
        sort: (rule) => rule.tool,
        cell: (rule) => [
          code(rule.tool),
          [rule.class, rule.limit].map((text) => text && h('span.tag', text)),
          conditions(rule),
        ],
      },
      AGENT,
      { title: 'Priority', class: 'number', sort: (rule) => rule.priority, cell: (rule) => rule.priority },
      { class: 'actions', cell: actions },
    ],
    actions: [
      button('Presets', () => presetsDialog(changed)),
      button('Add rule', () => toolRuleDialog({ done: changed }), { class: 'primary', ...needsWrite() }),
    ],
    whenEmpty: empty(
      'No rules, so every tool is allowed',
      'Add a rule, start from a preset, or open a call under Activity and make a rule from it.',
    ),
  });
  await list.reload();
  return [header('policy'), explain.element, list.element];
}

export async function hostRules({ params }) {
  const changed = () => list.reload();
  const list = listing({
    title: 'Host rules',
    search: params.search,
    load: () => get(inOrg('host-rules')),
    text: (rule) => [rule.name, rule.host, rule.subject, rule.action, conditionsText(rule)].join(' '),
    columns: [
      NAME,
      ACTION,
      { title: 'Host', sort: (rule) => rule.host, cell: (rule) => [code(rule.host), conditions(rule)] },
      AGENT,
      {
        class: 'actions',
        cell: (rule) =>
          deleteButton('host-rules', rule, changed, rule.action === 'tunnel' ? needsGlobalWrite() : needsWrite()),
      },
    ],
    actions: button('Add host rule', () => hostRuleDialog({ done: changed }), { class: 'primary', ...needsWrite() }),
    whenEmpty: empty(
      'No host rules, so agents may reach any public host',
      'To keep them to a list, deny * and allow each host that they need.',
    ),
  });
  await list.reload();
  return [header('hosts'), list.element];
}
