// Moves on the Call blocking page.

import { button, enter, region } from './browser.js';
import { shows } from './wait.js';

export const GUARD = '/api/tool-guard';

export const rule = (id, pattern, more) => ({ id, name: id, enabled: true, pattern, message: '', ...more });
export const saveRules = (daemon, ...rules) => daemon.api('PUT', GUARD, { enabled: true, rules });
export const savedIds = async (daemon) => (await daemon.api('GET', GUARD)).rules.map(({ id }) => id);

export const item = (page, name) => page.getByRole('listitem', { name, exact: true });
export const listed = (page) => page.locator('.guard-rules .summary strong').allInnerTexts();

export async function expand(page, name) {
  await item(page, name).locator('.expander').click();
  return item(page, name);
}

/** Opens the test area that the button `title` stands for. */
export async function openTest(scope, title) {
  await button(scope, title).click();
  return region(scope, title);
}

export async function tryCall(area, tool, args, ...expected) {
  await enter(area, { 'Tool name': tool, 'Arguments (JSON)': JSON.stringify(args) });
  await button(area, 'Run test').click();
  await shows(area.getByRole('status'), ...expected);
}

export async function save(page) {
  await button(page, 'Save').click();
  await page.getByText('Unsaved changes').waitFor({ state: 'detached' });
}
