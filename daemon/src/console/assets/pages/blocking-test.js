// A place to try blocking rules on a made-up call. Each has its own inputs and its own result.

import { send } from '../api.js';
import { withArguments } from '../json.js';
import { code, fill, h } from '../ui/dom.js';
import { button, codeInput, field, form, select, submit, textarea } from '../ui/form.js';
import { SURFACES } from '../ui/format.js';
import { badge, facts, notice } from '../ui/parts.js';

const BUILT_IN = /^(time_now|web_fetch|http_request|dns_lookup)$/;

/** The daemon names a rule by its place in a list, which a person never sees. */
export const namingRules = ({ message }, { rules }) =>
  message.replace(/rules\[(\d+)\]\.(\w+)/, (_, at, field) => `The ${field} of “${rules[at]?.name || rules[at]?.id}”`);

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
    const answer = await send('POST', '/api/tool-guard/test', body).catch((error) => ({ error }));
    if (answer.error) return asked === edits && fill(result, notice('error', namingRules(answer.error, tried)));
    const { blocked, match, seenAs = tool.value, warnings = [] } = answer.data;
    const notes = [
      seenAs !== tool.value && h('p', 'In a real call, patterns see its name as ', code(seenAs)),
      surface.value === 'mcp' &&
        BUILT_IN.test(seenAs) &&
        notice('warn', 'For the built-in tool of this name, choose the surface Built-in.'),
      warnings.map((text) => notice('warn', text)),
    ];
    if (asked !== edits) return;
    const why = tried.enabled ? 'No rule matched this call on this surface.' : 'Call blocking is off in this list.';
    if (!blocked) return fill(result, h('p.row', badge('allow', 'Not blocked'), why), notes);
    fill(
      result,
      facts({
        Result: badge('blocked'),
        Rule: match.ruleName || match.ruleId,
        'Matched text': code(match.matchedText),
        Reminder: match.message,
      }),
      notes,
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
