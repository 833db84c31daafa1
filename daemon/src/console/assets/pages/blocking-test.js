// A place to try blocking rules on a made-up call. Each has its own inputs and its own result.

import { send } from '../api.js';
import { withArguments } from '../json.js';
import { code, fill, h } from '../ui/dom.js';
import { button, codeInput, field, form, select, submit, textarea } from '../ui/form.js';
import { SURFACES } from '../ui/format.js';
import { badge, facts } from '../ui/parts.js';

/** `config()` answers the rules to try. The area starts hidden; `opener()` makes the button that shows it. */
export function testArea(title, explanation, config, firstSurface) {
  const result = h('div.answer', { role: 'status' });
  let edits = 0;
  /** A result must not outlive the rules or the inputs that gave it. */
  const clear = () => {
    edits++;
    fill(result);
  };
  const tool = codeInput({ placeholder: 'web_fetch', oninput: clear });
  const surface = select(SURFACES, { value: firstSurface, onchange: clear });
  const args = textarea({ class: 'mono', placeholder: '{"url": "https://example.gov"}', oninput: clear });

  async function run() {
    clear();
    const asked = edits;
    const tried = config();
    const body = withArguments(
      { config: tried, toolName: tool.value, surface: surface.value },
      args.value.trim() || '{}',
    );
    const { blocked, match } = (await send('POST', '/api/tool-guard/test', body)).data;
    if (asked !== edits) return;
    const why = tried.enabled ? 'No rule matched this call on this surface.' : 'Call blocking is off in this list.';
    if (!blocked) return fill(result, h('p.row', badge('allow', 'Not blocked'), why));
    fill(
      result,
      facts({
        Result: badge('blocked'),
        Rule: match.ruleName || match.ruleId,
        'Matched text': code(match.matchedText),
        Reminder: match.message,
      }),
    );
  }

  const inputs = form(
    run,
    h('div.pair', field('Tool name', tool), field('Surface', surface)),
    field('Arguments (JSON)', args),
    h('div.row', submit('Run test', { class: null })),
  );
  const element = h(
    'section.test-area',
    { 'aria-label': title, hidden: true },
    h('h3', title),
    h('p.muted', explanation),
    h('div.test-body', inputs, result),
  );

  function opener() {
    const flip = () => {
      element.hidden = !element.hidden;
      control.ariaExpanded = !element.hidden;
      tool.focus();
    };
    const control = button(title, flip, { 'aria-expanded': 'false' });
    return control;
  }

  return { element, clear, opener };
}
