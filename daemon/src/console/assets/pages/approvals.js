// Human in the loop: the calls that an `ask` rule holds.

import { get, post, send } from '../api.js';
import { href, inOrg, needsWrite } from '../app.js';
import { pretty, withArguments } from '../json.js';
import { formDialog } from '../ui/dialog.js';
import { code, fill, h, keyedList, whenChanged } from '../ui/dom.js';
import { button, field, input, select, textarea } from '../ui/form.js';
import { SURFACES, plural, recentTime, timeLeft } from '../ui/format.js';
import { empty, facts, notice, pageHeader, toast } from '../ui/parts.js';
import { poll } from '../ui/poll.js';

const SHOWN = 50;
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
    (call) => waitingCall(call, refresh),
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

  await refresh();
  poll(signal, 1000, refresh);
  const summary = 'Calls that wait for an admin, oldest first. Call blocking still checks whatever you approve.';
  return [pageHeader('Human in the loop', summary), queue, more, none];
}

function waitingCall(call, refresh) {
  const duration = select(DURATIONS, { 'aria-label': 'Approve for', ...needsWrite() });
  const standing = () => ({ for_seconds: Number(duration.value) || undefined });
  const route = (verb) => inOrg('approvals', call.id, verb);
  const answered = (word) => {
    toast([`${word} `, code(call.tool)]);
    return refresh();
  };

  const approve = () => post(route('approve'), standing()).then(() => answered('Approved'));
  const edit = () => {
    const text = textarea({ class: 'mono', rows: 12, value: pretty(call.arguments) });
    const action = async () =>
      send('POST', route('approve'), withArguments(standing(), text.value)).then(() => answered('Approved'));
    const body = [
      h('p', code(call.agent), ' calls ', code(call.tool)),
      field('Arguments', text, 'The call runs with these in place of its own.'),
    ];
    formDialog({ title: 'Edit and approve', body, label: 'Approve with these arguments', action, wide: true });
  };
  const reject = () => {
    const reason = input();
    const action = () =>
      post(route('reject'), { reason: reason.value.trim() || undefined }).then(() => answered('Rejected'));
    const body = [
      h('p', code(call.agent), ' calls ', code(call.tool)),
      field('Reason', reason, 'Optional. The agent reads it.'),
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
        Part: call.part && h('code', call.part),
        Asked: recentTime(call.created_at),
      }),
      h('pre', { tabindex: 0, role: 'group', 'aria-label': 'Arguments' }, pretty(call.arguments)),
    ]),
    h('footer', [
      h('div.row', button('Approve', approve, { class: 'primary', ...needsWrite() }), duration),
      h('div.row', button('Edit', edit, needsWrite()), button('Reject', reject, { class: 'danger', ...needsWrite() })),
    ]),
  ]);
}
