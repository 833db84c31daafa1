// Activity: the audit trail, newest first.

import { get } from '../api.js';
import { app, href, isGlobal, query } from '../app.js';
import { code, fill, h, keyedList } from '../ui/dom.js';
import { button, checkbox, codeInput, field, form, select, submit } from '../ui/form.js';
import { PERIODS, STATUSES, SURFACES, hoursAgo, plural, recentTime } from '../ui/format.js';
import { empty, notice, pageHeader } from '../ui/parts.js';
import { poll } from '../ui/poll.js';
import { tableAround, tableRow } from '../ui/table.js';
import { KINDS, outcome, recordDialog, what } from './record.js';

const PAGE_ROWS = 100;
/** Filters that only a figure's link sets. */
const EXACT = { exact_tool: 'Recorded as', host: 'Host' };
const YES_OR_NO = { true: 'Yes', false: 'No' };
const COLUMNS = [
  {
    title: 'Time',
    class: 'tight',
    cell: (record) =>
      h(
        'button.link',
        { type: 'button', 'aria-label': `Record ${record.seq}, ${recentTime(record.time)}` },
        recentTime(record.time),
      ),
  },
  { title: 'Status', class: 'tight', cell: outcome },
  { title: 'Who', class: 'tight', cell: (record) => code(record.agent ?? record.actor) },
  { title: 'What', class: 'what', cell: (record) => h('div.clamp', what(record)) },
  { title: 'Surface', class: 'tight', cell: (record) => h('span.muted', SURFACES[record.surface] ?? '') },
  {
    title: 'Reason',
    class: 'why',
    cell: (record) => h('div.clamp.muted', record.reason ?? (record.rule && `Rule ${record.rule}`)),
  },
];

const records = (params) => get(`/api/audit?${query(params)}`);

export async function activity({ params, signal }) {
  const controls = filterControls(params);
  const live = checkbox('Live', { checked: true, class: 'switch', role: 'switch' });
  const body = h('tbody');
  const grid = tableAround(COLUMNS, body);
  const [none, problem] = [h('div'), h('div.problem')];
  const position = h('span.muted');
  const newer = button('Newer', () => turnTo(pages.slice(0, -1)));
  const older = button('Older', () => turnTo([...pages, shown.at(-1).seq]));
  const footer = h('footer', position, h('div.row', newer, older));
  const showRows = keyedList(
    body,
    (record) => record.seq,
    (record) => tableRow(COLUMNS, record, { class: 'openable', onclick: () => recordDialog(record) }),
  );
  let filter;
  let filtered = false;
  /** The `before` of each page that was turned to. */
  let pages = [];
  let shown = [];
  /** The trail has been searched up to here. */
  let head = 0;
  let loads = 0;

  const values = () =>
    Object.fromEntries(
      Object.entries(controls).map(([name, control]) => [name, name in EXACT ? control.value : control.value.trim()]),
    );
  /** What was submitted last. Text that is only typed filters nothing. */
  let applied = values();
  const turnTo = (wanted) => load(wanted).then(() => grid.scrollIntoView());
  const newestSeq = async () => (await records({ org: app.me.scope, limit: 1 }))[0]?.seq ?? 0;

  /** `found` holds one record more than a page if there are older ones. */
  function show(found, hasOlder = found.length > PAGE_ROWS) {
    shown = found.slice(0, PAGE_ROWS);
    showRows(shown);
    grid.hidden = footer.hidden = shown.length === 0;
    // A new org's trail already holds the change that made it.
    const awaitsAgents = !filtered && !hasOlder && pages.length === 0 && shown.every(({ kind }) => kind === 'change');
    none.hidden = shown.length > 0 && !awaitsAgents;
    newer.disabled = pages.length === 0;
    older.disabled = !hasOlder;
    fill(
      position,
      pages.length > 0
        ? `Page ${pages.length + 1}. New records appear on page 1.`
        : `${hasOlder ? 'The newest ' : ''}${plural(shown.length, 'record')}`,
    );
  }

  async function load(wantedPages = []) {
    const turn = ++loads;
    const { hours, orgs, ...fields } = applied;
    const wanted = { ...fields, org: orgs ? null : app.org, since: hours && hoursAgo(hours), limit: PAGE_ROWS + 1 };
    const newest = await newestSeq();
    const found = await records({ ...wanted, before: wantedPages.at(-1) });
    if (turn !== loads) return;
    [filter, pages, head] = [wanted, wantedPages, Math.max(newest, found[0]?.seq ?? 0)];
    filtered = Object.values(applied).some(Boolean);
    fill(
      none,
      filtered
        ? empty('No records match', 'Loosen a filter or pick a longer period.')
        : empty(
            'No calls yet',
            'Start an agent through Toolgate, and each call appears here as it ends.',
            h('pre', 'toolgatectl run -- YOUR-AGENT'),
          ),
    );
    show(found);
  }

  /** Searches only what is new, so that a rare filter does not reread the trail every time. */
  async function follow() {
    if (!live.control.checked || pages.length > 0) return;
    const turn = loads;
    const newest = await newestSeq();
    if (newest <= head) return;
    const found = await records({ ...filter, after: head });
    if (turn !== loads || pages.length > 0) return;
    if (found.length > PAGE_ROWS) return load();
    const all = [...found.filter((record) => record.seq > head).reverse(), ...shown];
    head = Math.max(newest, all[0]?.seq ?? 0);
    show(all, all.length > PAGE_ROWS || !older.disabled);
  }

  // Not through the form's own guard, which would drop a choice that comes while the last is loading.
  const apply = () => {
    applied = values();
    history.pushState(null, '', href('activity', applied));
    fill(problem);
    load().catch((error) => {
      grid.hidden = footer.hidden = true;
      fill(problem, notice('error', error.message));
    });
  };
  const labels = {
    status: 'Status',
    kind: 'Kind',
    surface: 'Surface',
    hours: 'Period',
    orgs: 'Orgs',
    agent: 'Agent',
    tool: 'Tool',
    task: 'Task',
    run: 'Run',
    monitored: 'Monitor mode',
    ran: 'Ran',
    withdrawn: 'Withdrawn',
    ...EXACT,
  };
  const fields = Object.entries(controls).map(([name, control]) => field(labels[name], control));
  const filters = form(apply, h('div.fields.filters', fields, submit('Filter', { class: null })));
  filters.addEventListener('change', ({ target }) => target.tagName === 'SELECT' && filters.requestSubmit());

  await load();
  poll(signal, 1500, follow);
  return [
    pageHeader(
      'Activity',
      'The audit trail: every call, request and change. Open a record to see why, or to make a rule from it.',
      live,
    ),
    filters,
    problem,
    h('section.card.activity', { 'aria-label': 'Records' }, none, grid, footer),
  ];
}

function filterControls(params) {
  const choose = (name, any, choices) =>
    select({ '': any, ...choices }, { value: Object.hasOwn(choices, params[name]) ? params[name] : '' });
  return {
    status: choose('status', 'Any', STATUSES),
    kind: choose('kind', 'Any', KINDS),
    surface: choose('surface', 'Any', SURFACES),
    monitored: choose('monitored', 'Any', { true: 'Let it pass' }),
    ...Object.fromEntries(
      ['ran', 'withdrawn'].filter((name) => params[name]).map((name) => [name, choose(name, 'Any', YES_OR_NO)]),
    ),
    hours: choose('hours', 'All time', PERIODS),
    // Changes to the guard and to admin tokens belong to no org.
    ...(isGlobal() && { orgs: choose('orgs', 'This org', { all: 'All, and global' }) }),
    agent: codeInput({ value: params.agent }),
    tool: codeInput({ value: params.tool, placeholder: 'mcp:github:*' }),
    task: codeInput({ value: params.task }),
    run: codeInput({ value: params.run }),
    ...Object.fromEntries(
      Object.keys(EXACT)
        .filter((name) => params[name])
        .map((name) => [name, codeInput({ value: params[name] })]),
    ),
  };
}
