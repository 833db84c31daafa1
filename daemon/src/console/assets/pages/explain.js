// "What happens if this agent calls this tool?"

import { get, send } from '../api.js';
import { inOrg } from '../app.js';
import { withArguments } from '../json.js';
import { conditions } from '../ui/conditions.js';
import { code, fill, h } from '../ui/dom.js';
import { button, codeInput, field, form, submit, textarea } from '../ui/form.js';
import { badge, card, notice, subject } from '../ui/parts.js';
import { table } from '../ui/table.js';

const COLUMNS = [
  { title: 'Matching rule', cell: (rule) => h('strong', rule.name) },
  { title: 'Action', cell: (rule) => badge(rule.action) },
  { title: 'Tool', cell: (rule) => [code(rule.tool), conditions(rule)] },
  { title: 'Agent', cell: (rule) => subject(rule.subject) },
  { title: 'Outcome', cell: (rule) => (rule.lost_because ? h('span.muted', rule.lost_because) : 'Wins') },
];

const PARTS = [
  { title: 'Part', cell: (part) => code(part.text) },
  { title: 'Seen as', cell: (part) => code(part.name) },
  { title: 'Verdict', cell: (part) => badge(part.action) },
  { title: 'Rule', cell: (part) => [code(part.rule), part.unknown && h('div.muted', part.unknown)] },
];
const CALL_HINT = 'A shell command, or the arguments as JSON.';

export const agentIds = async () => (await get(inOrg('agents'))).map((agent) => agent.id);

/** Asks the gate itself. An answer never outlives the question that it is for. */
function answerBox() {
  const element = h('div.answer', { role: 'status' });
  let turn = 0;
  const clear = () => {
    turn++;
    fill(element);
  };
  async function ask(question, typed) {
    clear();
    const asked = turn;
    const call = /^\s*[{"]/.test(typed) ? typed : JSON.stringify({ command: typed });
    const body = typed.trim() ? withArguments(question, call) : JSON.stringify(question);
    const { data } = await send('POST', inOrg('explain'), body);
    if (asked === turn) fill(element, explanation(data));
  }
  return { element, clear, ask };
}

function explanation({ action, reason, names, matches, disabled, parts, marks, outcome, outcome_reason, warnings }) {
  const rules = [...matches, ...disabled.map((rule) => ({ ...rule, lost_because: 'it is switched off' }))];
  return [
    h('p.row', badge(outcome), h('span', outcome === action ? reason : outcome_reason)),
    outcome !== action && h('p.row', h('span.muted', 'The tool rules alone say'), badge(action), h('span', reason)),
    h('p.row.names', h('span.muted', 'Rules see it as'), names.map(code)),
    marks && h('p.row.names', h('span.muted', 'It marks its run'), marks.map(code)),
    warnings.map((text) => notice('warn', text)),
    parts.length > 0 && h('div.card', table(PARTS, parts)),
    rules.length > 0 && h('div.card', table(COLUMNS, rules)),
  ];
}

/** For the rule editor: a call under the stored rules and `draft()`, in a run that has the labels which that waits for. */
export function tryOut(draft) {
  const [answer, typed] = [answerBox(), textarea({ class: 'mono', rows: 2 })];
  const ask = () => {
    const rule = draft();
    const agent = rule.subject === '*' ? null : rule.subject;
    const tool = rule.tool === '*' ? 'local:shell' : rule.tool.replace(/\*$/, 'x');
    return answer.ask({ tool, agent, after: rule.when.after, draft: rule }, typed.value);
  };
  const body = h('div.page', field('Call to try', typed, CALL_HINT), h('div.row', button('Try', ask)), answer.element);
  return { element: h('details', h('summary', 'Try it on a call'), body), clear: answer.clear };
}

export function explainCard() {
  const agent = codeInput({ placeholder: 'one with no rules of its own' });
  const tool = codeInput({ placeholder: 'delete_repo', required: true });
  const [server, typed] = [codeInput({ placeholder: 'none' }), codeInput({ placeholder: 'none', title: CALL_HINT })];
  const servers = get(inOrg('servers')).then((rows) => rows.map((row) => row.name));
  const answer = answerBox();
  const ask = () =>
    answer.ask(
      { tool: tool.value.trim(), agent: agent.value.trim() || null, server: server.value.trim() || null },
      typed.value,
    );
  const fields = [
    field('Agent', agent, null, agentIds()),
    field('Tool', tool),
    field('Server', server, null, servers),
    field('Command or arguments', typed),
  ];
  const question = form(ask, h('div.fields', { oninput: answer.clear }, fields, submit('Explain', { class: null })));
  return {
    element: card('What happens if this agent calls this tool?', null, h('div.padded', question, answer.element)),
    /** An answer on show must not outlive the rules that gave it. */
    refresh: () => answer.element.hasChildNodes() && question.requestSubmit(),
  };
}
