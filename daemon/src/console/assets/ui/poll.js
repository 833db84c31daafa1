// Keeps something fresh.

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
