// The dialogs that add or edit a tool rule or a host rule.

import { get, patch, post } from '../api.js';
import { inOrg } from '../app.js';
import { conditions } from '../ui/conditions.js';
import { formDialog } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { codeInput, field, input, select } from '../ui/form.js';
import { toast } from '../ui/parts.js';

const CLASSES = { '': 'Any tool', destructive: 'Destructive', writes: 'Writes', 'open-world': 'Open world' };

export const agentIds = async () => (await get(inOrg('agents'))).map((agent) => agent.id);

export const showWarnings = ({ warnings = [] }) => warnings.forEach((text) => toast(`Warning: ${text}`, 'error'));

function subjectField(value = '*') {
  const control = codeInput({ value, required: true });
  return [control, field('Agent', control, '* is every agent.', agentIds())];
}

/** Edits `rule`, or adds one that starts from `draft`. `names` are offered for the tool. */
export function toolRuleDialog({ rule, draft = rule ?? {}, names, done }) {
  const name = input({ value: draft.name, required: true, disabled: Boolean(rule) });
  const tool = codeInput({ value: draft.tool, required: true });
  const [agent, agentField] = subjectField(draft.subject);
  const action = select(
    { deny: 'Deny', allow: 'Allow', ask: 'Ask an admin' },
    { value: draft.action, onchange: () => showExtras() },
  );
  const priority = input({ type: 'number', value: draft.priority ?? 100, required: true });
  const limit = input({ value: draft.limit, placeholder: 'None' });
  const toolClass = select(CLASSES, { value: draft.class });
  const limitField = field('Limit', limit, 'For each agent, such as 10/min.');
  const classField = field('Only tools that are', toolClass, 'By their MCP annotations.');
  const showExtras = () => {
    classField.hidden = action.value === 'allow';
    limitField.hidden = !classField.hidden;
  };
  showExtras();

  async function save() {
    const fields = {
      tool: tool.value.trim(),
      subject: agent.value.trim(),
      action: action.value,
      priority: priority.valueAsNumber,
      limit: (!limitField.hidden && limit.value.trim()) || null,
      class: (!classField.hidden && toolClass.value) || null,
    };
    const saved = await (rule
      ? patch(inOrg('tool-policies', rule.name), fields)
      : post(inOrg('tool-policies'), { name: name.value.trim(), ...fields }));
    toast(`Saved ${saved.name}.`);
    showWarnings(saved);
    await done?.();
  }

  const body = [
    field('Name', name),
    field('Tool', tool, 'A name, with an optional * at its end: delete_*, mcp:github:*, a2a:billing.', names),
    h('div.pair', field('Action', action), agentField),
    h('div.pair', field('Priority', priority, 'The lower number wins a tie.'), limitField, classField),
    rule?.when &&
      h('div', conditions(rule), h('p.muted', 'These conditions stay. toolgatectl policy set changes them.')),
  ];
  formDialog({ title: rule ? 'Edit tool rule' : 'Add tool rule', body, label: 'Save rule', action: save });
}

export function hostRuleDialog({ draft = {}, done }) {
  const name = input({ value: draft.name, required: true });
  const host = codeInput({ value: draft.host, required: true });
  const [agent, agentField] = subjectField(draft.subject);
  const action = select({ deny: 'Deny', allow: 'Allow', tunnel: 'Tunnel' }, { value: draft.action });

  async function save() {
    const saved = await post(inOrg('host-rules'), {
      name: name.value.trim(),
      host: host.value.trim(),
      subject: agent.value.trim(),
      action: action.value,
    });
    toast(`Saved ${saved.name}.`);
    showWarnings(saved);
    await done?.();
  }

  const body = [
    field('Name', name),
    field('Host', host, 'A host, *.example.com or *, with an optional port.'),
    h('div.pair', field('Action', action, 'No call in a tunnel is inspected.'), agentField),
  ];
  formDialog({ title: 'Add host rule', body, label: 'Save rule', action: save });
}
