// Call blocking: a draft of the guard's rules, which only Save applies.

import { post, send } from '../api.js';
import { app, needsGlobalWrite } from '../app.js';
import { reportSaved } from '../ui/dialog.js';
import { fill, h, keyedList, whenChanged } from '../ui/dom.js';
import { button, toggle } from '../ui/form.js';
import { plural } from '../ui/format.js';
import { badge, card, empty, notice, pageHeader } from '../ui/parts.js';
import { poll } from '../ui/poll.js';
import { differences, merge } from './blocking-merge.js';
import { addRuleDialog, ruleItem } from './blocking-rule.js';
import { namingRules, testArea } from './blocking-test.js';

const ROUTE = '/api/tool-guard';
const LIMITS =
  'Rules match text in a tool’s name and arguments. They cannot see through an IP address, a DNS alias, a redirect, a file’s contents or obfuscation, and they may block a harmless mention. A terminal is outside their reach, and so are an agent’s local tools unless a rule applies to Model. A saved rule does not cancel calls that have already left. Keep a human in the loop for risky tools.';

/** `{ draft, saved, etag, actor }`. It outlives the page, so a look at another page loses nothing. */
let work = null;
let isSaving = false;
const isDirty = () => work !== null && JSON.stringify(work.draft) !== work.saved;
const adopt = ({ data, etag }) => (work = { draft: data, saved: JSON.stringify(data), etag, actor: app.me.actor });
export const dropDraft = () => (work = null);

addEventListener('beforeunload', (event) => isDirty() && event.preventDefault());

export async function blocking({ signal }) {
  if (!isDirty() || work.actor !== app.me.actor) adopt(await send('GET', ROUTE));
  const [page, news] = [h('div.page'), h('div.problem')];
  const redraw = () => {
    fill(news);
    fill(page, editor(reload, redraw));
  };
  const reload = async () => {
    adopt(await send('GET', ROUTE));
    redraw();
  };
  redraw();

  const tell = whenChanged((before, now) =>
    fill(
      news,
      before !== JSON.stringify(now) &&
        notice(
          'info',
          ['Someone else has saved since. ', differences(JSON.parse(before), now)],
          !isDirty() && button('Show theirs', reload),
        ),
    ),
  );
  poll(signal, 3000, async () => {
    const asked = work?.etag;
    const { data, etag } = await send('GET', ROUTE);
    if (work && asked === work.etag && !isSaving) tell(etag === asked ? JSON.stringify(data) : work.saved, data);
  });
  return [news, page];
}

function editor(reload, redraw) {
  const { draft } = work;
  const mayNotSave = needsGlobalWrite().disabled;
  const state = h('span', { role: 'status' });
  const problem = h('div.problem');
  const switchedOff = notice('warn', 'Call blocking is off in this list: none of these rules applies.');
  const count = h('span.muted');
  const list = h('ol.guard-rules');
  const none = empty(
    'No rules, so no call is blocked',
    'Add a rule for text that must never be in a tool call, such as a protected domain or a secret’s prefix.',
  );
  const allTest = testArea(
    'Test all rules',
    'Runs this page’s rules in their order, with their switches. Nothing is saved and no tool runs.',
    () => draft,
  );
  const saveButton = button('Save', () => save(work.etag), { class: 'primary', ...needsGlobalWrite() });
  const discardButton = button('Discard', reload);

  const move = (rule, step) => {
    const index = draft.rules.indexOf(rule);
    if (!draft.rules[index + step]) return;
    const focused = document.activeElement;
    draft.rules.splice(index + step, 0, ...draft.rules.splice(index, 1));
    changed();
    focused.focus();
  };
  const remove = (rule) => {
    draft.rules.splice(draft.rules.indexOf(rule), 1);
    changed();
    addButton.focus();
  };
  const add = (rule) => {
    draft.rules.push(rule);
    changed();
  };
  const showRules = keyedList(
    list,
    (rule) => rule,
    (rule) => ruleItem(rule, { changed, move, remove }),
  );
  const addButton = button('Add rule', () =>
    addRuleDialog(
      draft.rules.map((rule) => rule.id),
      add,
    ),
  );
  const onchange = ({ target }) => {
    draft.enabled = target.checked;
    changed();
  };

  function showState() {
    fill(state, isDirty() && badge('unsaved', 'Unsaved changes'));
    saveButton.disabled = mayNotSave || !isDirty();
    discardButton.hidden = !isDirty();
  }

  function changed() {
    showRules(draft.rules);
    fill(count, plural(draft.rules.length, 'rule'));
    none.hidden = draft.rules.length > 0;
    switchedOff.hidden = draft.enabled;
    allTest.clear();
    showState();
  }

  async function save(etag) {
    const text = JSON.stringify(draft);
    fill(problem);
    isSaving = true;
    try {
      await saved(text, await send('PUT', ROUTE, text, { 'If-Match': etag }));
    } catch (error) {
      const refused = () =>
        notice('error', `Not saved, and the active rules are unchanged: ${namingRules(error, draft)}`);
      fill(problem, error.status === 409 ? await conflict() : error.status ? refused() : await unknown(text));
    } finally {
      isSaving = false;
    }
  }

  async function saved(text, { etag }) {
    Object.assign(work, { saved: text, etag });
    showState();
    const { warnings } = await post(`${ROUTE}/test`, {}).catch(() => ({}));
    reportSaved('Call blocking', warnings);
  }

  /** The save may have arrived, and only its answer been lost. */
  async function unknown(text) {
    const now = await send('GET', ROUTE).catch(() => null);
    if (!now)
      return notice(
        'error',
        'Unknown: the daemon does not answer, so the rules may or may not be saved. Your draft is kept.',
      );
    if (now.etag === work.etag)
      return notice('error', 'Not saved: the daemon was not reached, and still has the old rules.');
    return differences(JSON.parse(text), now.data).length === 0 ? saved(text, now) : conflict();
  }

  async function conflict() {
    const [base, theirs] = [JSON.parse(work.saved), await send('GET', ROUTE)];
    const keepBoth = () => {
      const merged = merge(base, draft, theirs.data);
      adopt(theirs).draft = merged;
      redraw();
    };
    return notice(
      'warn',
      [h('strong', 'Someone else saved first. '), 'Your draft is not saved. ', differences(base, theirs.data)],
      button('Keep both', keepBoth, {
        title: 'Where both changed one thing, yours stays. Review the result, and save it',
      }),
      button('Load theirs', reload),
      button('Overwrite with mine', () => save(theirs.etag), { class: 'danger' }),
    );
  }

  changed();
  const summary =
    'Checked just before a call runs, in every org, whatever a policy or an approval allows. The first matching rule supplies the reminder.';
  const master = h(
    'label.check',
    toggle('Enable call blocking', { checked: draft.enabled, onchange }),
    'Enable call blocking',
  );
  return [
    h('div.sticky', pageHeader('Call blocking', summary, state, discardButton, allTest.opener(), saveButton)),
    mayNotSave && notice('info', 'You can draft and test rules here. Saving needs config:write with global scope.'),
    problem,
    allTest.element,
    switchedOff,
    card('Rules', [count, master, addButton], list, none),
    h('p.muted.footnote', LIMITS),
  ];
}
