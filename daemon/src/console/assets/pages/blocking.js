// Call blocking: a draft of the guard's rules, which only Save applies.

import { send } from '../api.js';
import { needsGlobalWrite } from '../app.js';
import { code, fill, h, keyedList } from '../ui/dom.js';
import { button, toggle } from '../ui/form.js';
import { plural } from '../ui/format.js';
import { badge, card, empty, notice, pageHeader, toast } from '../ui/parts.js';
import { addRuleDialog, ruleItem } from './blocking-rule.js';
import { testArea } from './blocking-test.js';

const ROUTE = '/api/tool-guard';
const LIMITS =
  'Rules match text in a tool’s name and arguments. They cannot see through an IP address, a DNS alias, a redirect, a file’s contents or obfuscation, and they may block a harmless mention. A terminal is outside their reach, and so are an agent’s local tools unless a rule applies to Model. A saved rule does not cancel calls that have already left. Keep a human in the loop for risky tools.';

/** `{ draft, saved, etag }`. It outlives the page, so a look at another page loses nothing. */
let work = null;
const isDirty = () => work !== null && JSON.stringify(work.draft) !== work.saved;
const adopt = ({ data, etag }) => (work = { draft: data, saved: JSON.stringify(data), etag });

addEventListener('beforeunload', (event) => isDirty() && event.preventDefault());

export async function blocking() {
  if (!isDirty()) adopt(await send('GET', ROUTE));
  const page = h('div.page');
  const reload = async () => {
    adopt(await send('GET', ROUTE));
    fill(page, editor(reload));
  };
  fill(page, editor(reload));
  return page;
}

function editor(reload) {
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
    try {
      const answer = await send('PUT', ROUTE, text, { 'If-Match': etag });
      Object.assign(work, { saved: text, etag: answer.etag });
      toast('Saved. The rules apply now.');
      showState();
    } catch (error) {
      fill(
        problem,
        error.status === 409
          ? await conflict()
          : notice('error', `Not saved, and the active rules are unchanged: ${error.message}`),
      );
    }
  }

  async function conflict() {
    const theirs = await send('GET', ROUTE);
    const text = [
      h('strong', 'Someone else saved first. '),
      'Your draft is not saved. ',
      differences(JSON.parse(work.saved), theirs.data),
    ];
    return notice(
      'warn',
      text,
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
    pageHeader('Call blocking', summary, state, discardButton, allTest.opener(), saveButton),
    mayNotSave && notice('info', 'You can draft and test rules here. Saving needs config:write with global scope.'),
    problem,
    allTest.element,
    switchedOff,
    card('Rules', [count, master, addButton], list, none),
    h('p.muted.footnote', LIMITS),
  ];
}

/** What the other save did, so that nobody overwrites it blind. */
function differences(before, after) {
  const [was, is] = [before, after].map(({ rules }) => new Map(rules.map((rule) => [rule.id, JSON.stringify(rule)])));
  const verb = (id) => (!was.has(id) ? 'added' : is.has(id) ? 'changed' : 'deleted');
  const touched = [...new Set([...was.keys(), ...is.keys()])].filter((id) => was.get(id) !== is.get(id));
  return [
    before.enabled !== after.enabled && `They turned call blocking ${after.enabled ? 'on' : 'off'}. `,
    touched.map((id) => [`They ${verb(id)} `, code(id), '. ']),
    touched.length === 0 && String([...was.keys()]) !== String([...is.keys()]) && 'They reordered the rules.',
  ];
}
