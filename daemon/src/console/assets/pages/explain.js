// "What happens if this agent calls this tool?"

import { get, post } from '../api.js';
import { inOrg } from '../app.js';
import { conditions } from '../ui/conditions.js';
import { code, fill, h } from '../ui/dom.js';
import { codeInput, field, form, submit } from '../ui/form.js';
import { badge, card, notice, subject } from '../ui/parts.js';
import { table } from '../ui/table.js';
import { agentIds } from './rule-dialogs.js';

const COLUMNS = [
  { title: 'Matching rule', cell: (rule) => h('strong', rule.name) },
  { title: 'Action', cell: (rule) => badge(rule.action) },
  { title: 'Tool', cell: (rule) => [code(rule.tool), conditions(rule)] },
  { title: 'Agent', cell: (rule) => subject(rule.subject) },
  { title: 'Outcome', cell: (rule) => (rule.lost_because ? h('span.muted', rule.lost_because) : 'Wins') },
];

export function explainCard() {
  const agent = codeInput({ placeholder: 'any' });
  const tool = codeInput({ placeholder: 'delete_repo', required: true });
  const server = codeInput({ placeholder: 'none' });
  const answer = h('div.answer', { role: 'status' });
  const servers = get(inOrg('servers')).then((rows) => rows.map((row) => row.name));

  async function ask() {
    fill(answer);
    const question = {
      tool: tool.value.trim(),
      agent: agent.value.trim() || null,
      server: server.value.trim() || null,
    };
    const explained = await post(inOrg('explain'), question);
    const { action, reason, names, matches, disabled, outcome, outcome_reason, warnings } = explained;
    const rules = [...matches, ...disabled.map((rule) => ({ ...rule, lost_because: 'it is switched off' }))];
    fill(answer, [
      h('p.row', badge(action), h('span', reason)),
      h('p.row.names', h('span.muted', 'Rules see it as'), names.map(code)),
      outcome !== action && notice('info', [badge(outcome), ' ', outcome_reason]),
      warnings.map((text) => notice('warn', text)),
      rules.length > 0 && h('div.card', table(COLUMNS, rules)),
    ]);
  }

  const question = form(
    ask,
    h(
      'div.fields',
      field('Agent', agent, null, agentIds()),
      field('Tool', tool),
      field('Server', server, null, servers),
      submit('Explain', { class: null }),
    ),
  );
  return {
    element: card('What happens if this agent calls this tool?', null, h('div.padded', question, answer)),
    /** An answer on show must not outlive the rules that gave it. */
    refresh: () => answer.hasChildNodes() && (tool.value ? question.requestSubmit() : fill(answer)),
  };
}
