// Usage: what models' answers used, beside the budgets.

import { get, post, put } from '../api.js';
import { href, inOrg, query } from '../app.js';
import { asNumber } from '../json.js';
import { NAME, collection } from '../ui/collection.js';
import { formDialog, reportSaved } from '../ui/dialog.js';
import { code, h } from '../ui/dom.js';
import { checkbox, edits, field, input, select } from '../ui/form.js';
import { PERIODS, cost, dateTime, hoursAgo, number } from '../ui/format.js';
import { card, empty, pageHeader, subject } from '../ui/parts.js';
import { liveView } from '../ui/poll.js';
import { table } from '../ui/table.js';
import { managedNotice } from './policy.js';
import { subjectField } from './rule-dialogs.js';

const COUNTS = {
  Answers: 'answers',
  'No counts': 'uncounted',
  Input: 'input_tokens',
  Cached: 'cached_tokens',
  Output: 'output_tokens',
};
const FIGURES = [
  ...Object.entries(COUNTS).map(([title, key]) => ({ title, class: 'number', cell: (row) => number(row[key]) })),
  { title: 'Cost', class: 'number', cell: cost },
];
const total = (row) => row.input_tokens + row.output_tokens;
const meter = (label, value, max) => h('meter', { 'aria-label': label, max, value });

export async function usage({ params, signal }) {
  const period = select(PERIODS, {
    'aria-label': 'Period',
    value: Object.hasOwn(PERIODS, params.hours) ? params.hours : 24,
  });
  const sums = (by) => get(`${inOrg('usage')}?${query({ since: hoursAgo(period.value), by })}`);
  const figures = liveView(signal, 15_000, () => Promise.all([sums(), sums(period.value > 24 ? 'day' : 'hour')]), view);
  period.addEventListener('change', () => {
    history.pushState(null, '', href('usage', { hours: period.value }));
    figures.refresh();
  });
  const [list] = await Promise.all([budgets(signal), figures.refresh()]);
  const summary = 'Tokens by the vendors’ own counts, and their cost by the prices in the daemon’s config.';
  return [pageHeader('Usage', summary, period), figures.elements, managedNotice(), list];
}

function view([rows, series]) {
  if (rows.length === 0)
    return h('div.card', empty('No model has answered in this period', 'Requests to models are counted as they pass.'));
  const most = Math.max(...series.map(total));
  const when = [
    { title: 'From', class: 'tight', cell: (row) => dateTime(row.start).slice(0, 16) },
    { title: 'Tokens', class: 'quarter', cell: (row) => meter('Tokens', total(row), most) },
  ];
  const who = [
    { title: 'Agent', cell: (row) => code(row.agent) },
    { title: 'Model', cell: (row) => code(row.model) },
  ];
  return [
    card('By agent and model', null, table([...who, ...FIGURES], rows)),
    card('Over time', null, table([...when, ...FIGURES], series)),
  ];
}

function budgets(signal) {
  const load = async () => {
    const [all, spending] = await Promise.all([get(inOrg('budgets')), get(inOrg('spending'))]);
    const most = ({ name }) =>
      spending.filter((it) => it.budget === name).sort((a, b) => asNumber(b.spent) - asNumber(a.spent))[0];
    return all.map((budget) => ({ ...budget, most: most(budget) }));
  };
  const spent = ({ most }) =>
    most
      ? [
          meter('Spent', asNumber(most.spent), asNumber(most.of)),
          `${number(most.spent)} by `,
          code(most.run ?? most.agent),
        ]
      : h('span.muted', 'Nothing');
  return collection({
    path: 'budgets',
    noun: 'budget',
    title: 'Budgets',
    signal,
    load,
    edit: budgetDialog,
    consequence: 'Agents that have spent it can ask models again.',
    columns: () => [
      NAME,
      {
        title: 'Amount',
        cell: (it) => [
          it.tokens ? `${it.tokens} tokens` : `${it.cost} in cost`,
          it.per_run && h('span.tag', 'each run'),
        ],
      },
      { title: 'Agent', cell: (it) => subject(it.subject) },
      { title: 'Most spent', cell: spent },
    ],
    whenEmpty: empty('No budgets', 'Once an agent has spent one, its requests to models are refused.'),
  });
}

function budgetDialog(budget, done) {
  const name = input({ value: budget?.name, required: true, disabled: Boolean(budget) });
  const unit = select({ tokens: 'Tokens', cost: 'Cost' }, { value: budget?.cost ? 'cost' : 'tokens' });
  const amount = input({ value: budget?.tokens ?? budget?.cost, required: true, placeholder: '2M/day' });
  const [agent, agentField] = subjectField(budget?.subject);
  const perRun = checkbox('Each run has this much of its own', { checked: budget?.per_run });
  const read = () => ({
    tokens: null,
    cost: null,
    [unit.value]: amount.value.trim(),
    subject: agent.value.trim(),
    per_run: perRun.control.checked,
  });
  const edited = edits(read);
  async function change(route) {
    const { created_at, updated_at, ...stored } = await get(route);
    return put(route, { ...stored, ...edited() });
  }
  async function action() {
    const saved = await (budget
      ? change(inOrg('budgets', budget.name))
      : post(inOrg('budgets'), { name: name.value.trim(), ...read() }));
    reportSaved(saved.name, saved.warnings);
    await done();
  }
  const body = [
    field('Name', name),
    h('div.pair', field('Counts', unit), field('Amount', amount, 'Per min, hour, day, week or month.')),
    agentField,
    perRun,
  ];
  formDialog({ title: `${budget ? 'Edit' : 'Add'} budget`, body, label: 'Save', action });
}
