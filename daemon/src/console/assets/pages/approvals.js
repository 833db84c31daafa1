// Human in the loop: the calls that an `ask` rule holds.

import { get, post, remove, send } from '../api.js';
import { href, inOrg, needsWrite } from '../app.js';
import { parseExact, pretty, withArguments } from '../json.js';
import { dialogActions, formDialog, openDialog } from '../ui/dialog.js';
import { code, fill, h, keyedList, whenChanged } from '../ui/dom.js';
import { button, field, input, select, textarea } from '../ui/form.js';
import { SURFACES, plural, recentTime, timeLeft } from '../ui/format.js';
import { empty, facts, notice, pageHeader, toast } from '../ui/parts.js';
import { poll } from '../ui/poll.js';
import { listing, rowButton } from '../ui/table.js';

const SHOWN = 50;
const MAX_REASON = 1000;
const DURATIONS = {
  '': 'This call only',
  900: 'This tool for 15 minutes',
  3600: 'This tool for 1 hour',
  28800: 'This tool for 8 hours',
};
/** When the queue moves, another call's Approve may slide under the pointer. Clicks wait this long. */
const SETTLE_MS = 600;

export async function approvals({ signal }) {
  const queue = h('div.page');
  const more = h('div');
  const none = h(
    'div.card',
    empty('No calls are waiting', [
      'A call waits here when a ',
      h('a', { href: href('policy') }, 'tool rule'),
      ' with the action Ask matches it.',
    ]),
  );
  const showQueue = keyedList(
    queue,
    (call) => call.id,
    (call) => waitingCall(call, () => Promise.all([refresh(), standing.reload()])),
  );
  const showMore = whenChanged((behind) =>
    fill(more, behind > 0 && notice('info', `${plural(behind, 'more call')} behind these.`)),
  );
  let shownIds = [];

  async function refresh() {
    const calls = await get(inOrg('approvals'));
    const shown = calls.slice(0, SHOWN);
    if (shownIds.some((id, index) => shown[index]?.id !== id)) {
      queue.classList.add('settling');
      setTimeout(() => queue.classList.remove('settling'), SETTLE_MS);
    }
    shownIds = shown.map((call) => call.id);
    showQueue(shown);
    showMore(calls.length - shown.length);
    none.hidden = calls.length > 0;
    for (const clock of queue.querySelectorAll('time')) clock.textContent = timeLeft(clock.dateTime);
  }

  const standing = standingApprovals(signal);
  await Promise.all([refresh(), standing.reload()]);
  poll(signal, 1000, refresh);
  const summary = 'Calls that wait for an admin, oldest first. Call blocking still checks whatever you approve.';
  return [pageHeader('Human in the loop', summary), queue, more, none, standing.element];
}

function standingApprovals(signal) {
  const end = ({ id }) => remove(inOrg('standing-approvals', id)).then(list.reload);
  const list = listing({
    title: 'Standing approvals',
    signal,
    load: () => get(inOrg('standing-approvals')),
    text: (given) => [given.agent, given.tool, given.rule, given.actor].join(' '),
    columns: [
      ...['Agent', 'Tool', 'Rule'].map((title) => ({ title, cell: (given) => code(given[title.toLowerCase()]) })),
      { title: 'By', cell: (given) => code(given.actor) },
      { title: 'Until', class: 'tight', cell: (given) => recentTime(given.expires_at) },
      { class: 'actions', cell: (given) => rowButton('End', given.tool, () => end(given), needsWrite()) },
    ],
    whenEmpty: empty(
      'None',
      'An approval for a period is listed here. A freeze, a new token or a change to its rule ends it.',
    ),
  });
  return list;
}

/** A command, a script or a patch, with its own line breaks. The arguments stay beside it, since this leaves some out. */
function readable(values) {
  const texts = typeof values === 'string' ? [['Input', values]] : Object.entries(values ?? {});
  const isProse = ([key, text]) =>
    typeof text === 'string' && (/^(command|cmd|Input)$/.test(key) || text.includes('\n'));
  const line = (isPatch) => (text) =>
    h('span.line', { 'data-word': isPatch && { '+': 'allow', '-': 'deny' }[text[0]] }, text || ' ');
  const block = ([key, text]) =>
    h(
      'div',
      h('span.muted', key),
      h('pre', { tabindex: 0 }, text.split('\n').map(line(/^(\*\*\* Begin Patch|--- |@@)/m.test(text)))),
    );
  return texts.filter(isProse).map(block);
}

function waitingCall(call, refresh) {
  const periods = (value) => select(DURATIONS, { 'aria-label': 'Approve for', value, ...needsWrite() });
  const duration = periods('');
  const standing = (choice) => ({ for_seconds: Number(choice.value) || undefined });
  const route = (verb) => inOrg('approvals', call.id, verb);
  const values = call.arguments_text ? parseExact(call.arguments_text) : call.arguments;

  const answered = (word, { refusal } = {}) => {
    const build = (close) => [notice('warn', refusal), dialogActions(button('Close', close))];
    if (refusal) setTimeout(() => openDialog('You approved the call, and it was refused all the same', build));
    else toast([`${word} `, code(call.tool)]);
    return refresh();
  };
  const approve = async (choice) => answered('Approved', await post(route('approve'), standing(choice)));
  const edit = () => {
    const [text, period] = [textarea({ class: 'mono', rows: 12, value: pretty(values) }), periods(duration.value)];
    const action = async () =>
      text.value === pretty(values)
        ? approve(period)
        : answered(
            'Approved',
            (await send('POST', route('approve'), withArguments(standing(period), text.value))).data,
          );
    const body = [
      h('p', code(call.agent), ' calls ', code(call.tool)),
      field('Arguments', text, 'The call runs with these in place of its own.'),
      field('Approve for', period, 'Later calls pass with their own arguments.'),
    ];
    formDialog({ title: 'Edit and approve', body, label: 'Approve with these arguments', action, wide: true });
  };
  const reject = () => {
    const reason = input({ maxlength: MAX_REASON });
    const action = () =>
      post(route('reject'), { reason: reason.value.trim() || undefined }).then(() => answered('Rejected'));
    const body = [
      h('p', code(call.agent), ' calls ', code(call.tool)),
      field('Reason', reason, `Optional, and at most ${MAX_REASON} characters. The agent reads it.`),
    ];
    formDialog({ title: 'Reject this call', body, label: 'Reject', action, danger: true });
  };

  return h('article.card.approval', [
    h('header', h('h2', code(call.tool)), h('span.muted', 'Refused in ', h('time', { datetime: call.expires_at }))),
    h('div.padded.approval-body', [
      facts({
        Agent: code(call.agent),
        Task: call.task && code(call.task),
        Host: call.host && code(call.host),
        Surface: SURFACES[call.surface],
        Rule: h('a', { href: href('policy', { search: call.rule }) }, call.rule),
        'Part that asked': call.part && code(call.part),
        Asked: recentTime(call.created_at),
      }),
      h(
        'div.page',
        readable(values),
        h('pre', { tabindex: 0, role: 'group', 'aria-label': 'Arguments' }, pretty(values)),
      ),
    ]),
    h('footer', [
      h(
        'div.row',
        button('Approve', () => approve(duration), { class: 'primary', ...needsWrite() }),
        duration,
      ),
      h('div.row', button('Edit', edit, needsWrite()), button('Reject', reject, { class: 'danger', ...needsWrite() })),
    ]),
  ]);
}
