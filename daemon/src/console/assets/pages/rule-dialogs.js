// The dialogs that add or edit a tool rule or a host rule.

import { get, patch, post, put } from '../api.js';
import { app, inOrg } from '../app.js';
import { conditionFields } from '../ui/conditions.js';
import { formDialog, reportSaved } from '../ui/dialog.js';
import { h } from '../ui/dom.js';
import { button, codeInput, edits, field, input, select } from '../ui/form.js';
import { toast } from '../ui/parts.js';
import { agentIds, tryOut } from './explain.js';

const CLASSES = { '': 'Any tool', destructive: 'Destructive', writes: 'Writes', 'open-world': 'Open world' };
const ACTIONS = { deny: 'Deny', allow: 'Allow', ask: 'Ask an admin', watch: 'Only mark the run' };
const AFTER = ['After labels', 'Only once the run has one of these.'];
const TOOL_CONDITIONS = {
  command: ['Commands', 'Any of these, such as git push --force.'],
  path: ['Paths', 'Any of these, such as ~/.ssh/**. One that starts with ! excepts.'],
  where: ['Comparisons', 'All of these, such as amount > 100.'],
  after: AFTER,
};
const HOST_CONDITIONS = {
  method: ['Methods', 'Any of these, such as DELETE.'],
  path: ['Paths', 'Any of these, such as /repos/**.'],
  after: AFTER,
};

/** A warning that names the rule which wins instead leads to that rule. */
export function reportRule({ name, warnings }, done, path = 'tool-policies', open = toolRuleDialog) {
  reportSaved(name, warnings, (text, close) => {
    const rival = text.match(/rule '([^']+)'/)?.[1];
    const edit = async () => {
      const rule = await get(inOrg(path, rival));
      close();
      open({ rule, done });
    };
    return rival ? [button(`Edit ${rival}`, edit)] : [];
  });
  if (app.status.modes[app.org] === 'monitor') toast('In monitor mode, rules refuse nothing.');
}

export function subjectField(value = '*') {
  const control = codeInput({ value, required: true });
  return [control, field('Agent', control, '* is every agent.', agentIds())];
}

/** The stored rule with the edits. `when` is one field to the daemon, and several here. */
async function merged(route, edited, whenBefore = {}) {
  const { created_at, updated_at, ...stored } = await get(route);
  if (!edited.when) return { ...stored, ...edited };
  const when = { ...stored.when };
  for (const kind of new Set([...Object.keys(whenBefore), ...Object.keys(edited.when)]))
    if (String(edited.when[kind]) !== String(whenBefore[kind])) when[kind] = edited.when[kind];
  return { ...stored, ...edited, when };
}

/** Edits `rule`, or adds one that starts from `draft`. `names` are offered for the tool. */
export function toolRuleDialog({ rule, draft = rule ?? {}, names, done }) {
  const name = input({ value: draft.name, required: true, disabled: Boolean(rule) });
  const tool = codeInput({ value: draft.tool, required: true });
  const [agent, agentField] = subjectField(draft.subject);
  const action = select(ACTIONS, { value: draft.action, onchange: () => showExtras() });
  const priority = input({ type: 'number', value: draft.priority ?? 100, required: true });
  const limit = input({ value: draft.limit, placeholder: 'None' });
  const marks = codeInput({ value: draft.marks?.join(' '), placeholder: 'None' });
  const toolClass = select(CLASSES, { value: draft.class });
  const limitField = field('Limit', limit, 'For each agent, such as 10/min.');
  const classField = field('Only tools that are', toolClass, 'By their MCP annotations.');
  const marksField = field('Marks', marks, 'Labels that a call which passes gives its run.');
  const when = conditionFields(TOOL_CONDITIONS, draft.when);
  const showExtras = () => {
    classField.hidden = action.value === 'allow';
    limitField.hidden = !classField.hidden;
    marksField.hidden = action.value === 'deny';
  };
  showExtras();

  const read = () => ({
    tool: tool.value.trim(),
    subject: agent.value.trim(),
    action: action.value,
    priority: priority.valueAsNumber,
    limit: (!limitField.hidden && limit.value.trim()) || null,
    class: (!classField.hidden && toolClass.value) || null,
    marks: marksField.hidden ? [] : marks.value.split(/[\s,]+/).filter(Boolean),
    when: when.read(),
  });
  const whole = () => {
    const { marks, ...fields } = read();
    return { name: name.value.trim() || 'draft', ...fields, ...(marks.length > 0 && { marks }) };
  };
  const edited = edits(read);
  async function change(route) {
    const fields = edited();
    if (fields.when) fields.when = (await merged(route, fields, rule.when)).when;
    return patch(route, fields);
  }
  async function save() {
    reportRule(await (rule ? change(inOrg('tool-policies', rule.name)) : post(inOrg('tool-policies'), whole())), done);
    await done?.();
  }

  const trial = tryOut(whole);
  const body = h('div.page', { oninput: trial.clear }, [
    field('Name', name),
    field('Tool', tool, 'A name, with an optional * at its end: delete_*, mcp:github:*, local:shell.', names),
    h('div.pair', field('Action', action), agentField),
    h('div.pair', field('Priority', priority, 'The lower number wins a tie.'), limitField, classField),
    marksField,
    when.element,
    trial.element,
  ]);
  formDialog({ title: rule ? 'Edit tool rule' : 'Add tool rule', body, label: 'Save rule', action: save, wide: true });
}

export function hostRuleDialog({ rule, draft = rule ?? {}, done }) {
  const name = input({ value: draft.name, required: true, disabled: Boolean(rule) });
  const host = codeInput({ value: draft.host, required: true });
  const [agent, agentField] = subjectField(draft.subject);
  const action = select({ deny: 'Deny', allow: 'Allow', tunnel: 'Tunnel' }, { value: draft.action });
  const when = conditionFields(HOST_CONDITIONS, draft.when);
  const read = () => ({
    host: host.value.trim(),
    subject: agent.value.trim(),
    action: action.value,
    when: when.read(),
  });
  const edited = edits(read);

  async function save() {
    const route = rule && inOrg('host-rules', rule.name);
    const saved = rule
      ? put(route, await merged(route, edited(), rule.when))
      : post(inOrg('host-rules'), { name: name.value.trim(), ...read() });
    reportRule(await saved, done, 'host-rules', hostRuleDialog);
    await done?.();
  }

  const body = [
    field('Name', name),
    field('Host', host, 'A host, *.example.com or *, with an optional port.'),
    h('div.pair', field('Action', action, 'No call in a tunnel is inspected.'), agentField),
    when.element,
  ];
  formDialog({ title: rule ? 'Edit host rule' : 'Add host rule', body, label: 'Save rule', action: save, wide: true });
}
