// Keeps something fresh.

import { fill, h, keepingFocus, whenChanged } from './dom.js';
import { button } from './form.js';
import { notice } from './parts.js';

/**
 * Runs `refresh` every so often until `signal` aborts, never twice at once, and not while the tab is hidden.
 * Failures need no handler: the shell's own poll reports a daemon that is away.
 */
export async function poll(signal, milliseconds, refresh, onError = () => {}) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (signal.aborted) return;
    if (!document.hidden) await refresh().catch(onError);
  }
}

/** Shows the answer to the latest `refresh` alone, or why there is none. Old figures never stand in silence. */
export function liveView(signal, milliseconds, load, view) {
  const [problem, content] = [h('div.problem'), h('div.page')];
  const show = whenChanged((data) => keepingFocus(content, () => fill(content, view(data))));
  let loads = 0;
  async function refresh() {
    const turn = ++loads;
    const [data, error] = await load().then(
      (data) => [data],
      (error) => [null, error],
    );
    if (turn !== loads) return;
    fill(problem, error && notice('error', error.message, button('Try again', refresh)));
    content.hidden = Boolean(error);
    if (!error) show(data);
  }
  poll(signal, milliseconds, refresh);
  return { elements: [problem, content], refresh };
}
