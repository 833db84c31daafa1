// One blocking rule: its editor, in the list and in the Add rule dialog.

import { post } from '../api.js';
import { dialogActions, openDialog } from '../ui/dialog.js';
import { code, fill, h } from '../ui/dom.js';
import { button, checkbox, field, form, input, submit, textarea, toggle } from '../ui/form.js';
import { SURFACES, slug } from '../ui/format.js';
import { icon } from '../ui/icons.js';
import { namingRules, testArea } from './blocking-test.js';

/** The rule alone and switched on, so that a disabled draft can be tried and no other rule claims the match. */
const alone = (rule) => ({ enabled: true, rules: [{ ...rule, enabled: true }] });
const surfacesOf = (rule) => rule.surfaces ?? Object.keys(SURFACES);

const ruleTest = (rule) =>
  testArea(
    'Test this rule',
    'Runs this rule alone, even if it or call blocking is off. No tool runs.',
    () => alone(rule),
    surfacesOf(rule)[0],
  );

/** Controls that write straight into `rule`. */
function ruleFields(rule, changed) {
  const bound = (key, attributes) => ({
    value: rule[key],
    oninput: ({ target }) => {
      rule[key] = target.value;
      changed();
    },
    ...attributes,
  });
  const onchange = () => {
    rule.surfaces = [...surfaces.querySelectorAll(':checked')].map((box) => box.value);
    changed();
  };
  const boxes = Object.entries(SURFACES).map(([value, label]) =>
    checkbox(label, { value, checked: surfacesOf(rule).includes(value), onchange }),
  );
  const surfaces = h('fieldset', h('legend', 'Applies to'), h('div.row', boxes));
  return [
    h('div.pair', field('Name', input(bound('name'))), surfaces),
    field(
      'Pattern',
      // A one-line box would drop a line break.
      (/[\r\n]/.test(rule.pattern) ? textarea : input)(bound('pattern', { class: 'mono', required: true })),
      'RE2 syntax, with no lookarounds or backreferences. A group (?P<match>…) picks the matched text.',
    ),
    field(
      'Reminder',
      textarea(bound('message', { rows: 2 })),
      'What the agent is told, with {match}, {tool} and {rule} filled in. Leave it empty for the default.',
    ),
  ];
}

export function ruleItem(rule, { changed, move, remove }) {
  const label = () => rule.name || rule.id;
  const summary = h('span.summary');
  const test = ruleTest(rule);
  const body = h('div.guard-editor', { hidden: true });
  const expand = () => {
    body.hidden = !body.hidden;
    expander.ariaExpanded = !body.hidden;
  };
  const expander = button([icon('open'), summary], expand, { class: 'expander', 'aria-expanded': 'false' });
  const onchange = ({ target }) => {
    rule.enabled = target.checked;
    changed();
  };
  const enabled = toggle('Enabled', { checked: rule.enabled, onchange });
  const mover = (word, step) =>
    button(icon(word), () => move(rule, step), {
      class: 'quiet icon',
      'aria-label': `Move ${word}`,
      title: `Move ${word}`,
    });
  const item = h(
    'li',
    h(
      'div.guard-head',
      enabled,
      expander,
      mover('up', -1),
      mover('down', 1),
      button('Delete', () => remove(rule), { class: 'quiet' }),
    ),
    body,
  );

  const showSummary = () => {
    item.ariaLabel = label();
    fill(summary, h('strong', label()), code(rule.pattern));
  };
  const edited = () => {
    showSummary();
    test.clear();
    changed();
  };
  showSummary();
  fill(
    body,
    ruleFields(rule, edited),
    h('div.row.spread', test.opener(), h('span.muted', 'ID ', code(rule.id))),
    test.element,
  );
  return item;
}

/** The rule reaches `add` only once the daemon has compiled it. */
export function addRuleDialog(takenIds, add) {
  const rule = { id: 'rule', name: '', enabled: true, pattern: '', message: '', surfaces: Object.keys(SURFACES) };
  const test = ruleTest(rule);
  test.element.hidden = false;
  const edited = () => {
    const stem = slug(rule.name) || 'rule';
    rule.id = stem;
    for (let n = 2; takenIds.includes(rule.id); n++) rule.id = `${stem}-${n}`;
    test.clear();
  };
  edited();

  const build = (close) => {
    const check = async () => {
      const checked = structuredClone(rule);
      await post('/api/tool-guard/test', { config: alone(checked), toolName: '', arguments: {} }).catch((error) => {
        throw new Error(namingRules(error, alone(checked)));
      });
      // Cancel may have come while the daemon was checking.
      if (!fields.isConnected) return;
      close();
      add(checked);
    };
    const fields = form(check, ruleFields(rule, edited));
    fields.id = 'new-guard-rule';
    return [fields, test.element, dialogActions(button('Cancel', close), submit('Add to list', { form: fields.id }))];
  };
  openDialog('Add rule', build, { wide: true });
}
