import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';

export const PATIENCE_MS = 20_000;

/** Repeats `attempt` until it stops throwing. */
export async function eventually(attempt) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await setTimeout(40);
    }
  }
}

/** Waits until the element shows each text or pattern. */
export const shows = (locator, ...wanted) =>
  eventually(async () => {
    const text = (await locator.innerText()).replace(/\s+/g, ' ');
    for (const part of wanted) assert.ok(part.test?.(text) ?? text.includes(part), `${part} is not in: ${text}`);
  });

export const becomes = (read, expected) => eventually(async () => assert.deepEqual(await read(), expected));
