// Headless Chromium, and the few moves that every test makes.

import { join } from 'node:path';
import { ROOT, installed } from './daemon.js';
import { PATIENCE_MS } from './wait.js';

const { chromium } = installed('playwright-core');

export const launch = () =>
  chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost',
    ],
  });

/** A browser profile of its own. Script errors and CSP violations are added to `faults`. */
export async function newPage(browser, faults, options) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  context.on('weberror', (error) => faults.push(error.error().stack));
  context.on('console', (line) => /Content Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  if (process.env.LIVE_ASSETS) {
    const fromSource = (route) =>
      route.fulfill({ path: join(ROOT, 'daemon/src/console', new URL(route.request().url()).pathname) });
    await context.route('**/assets/**', fromSource);
  }
  return context.newPage();
}

export const button = (scope, name) => scope.getByRole('button', { name, exact: true });
export const region = (scope, name) => scope.getByRole('region', { name, exact: true });
export const labelled = (scope, name) => scope.getByLabel(name, { exact: true });
export const dialog = (page) => page.getByRole('dialog');
export const rows = (scope) => scope.locator('tbody tr');

export async function visit(page, title) {
  await page.getByRole('navigation', { name: 'Pages' }).getByRole('link', { name: title }).click();
  await page.getByRole('heading', { level: 1, name: title }).waitFor();
}

/** Fills text boxes and picks options, by their labels. */
export async function enter(scope, values) {
  for (const [label, value] of Object.entries(values)) {
    const control = labelled(scope, label);
    const isSelect = await control.evaluate((element) => element.tagName === 'SELECT');
    await (isSelect ? control.selectOption({ label: value }) : control.fill(value));
  }
}

/** Fills the open dialog, presses its button, and waits until it has been accepted. */
export async function complete(page, label, values = {}) {
  await enter(dialog(page), values);
  const title = await dialog(page).getAttribute('aria-label');
  await button(dialog(page), label).click();
  await page.getByRole('dialog', { name: title, exact: true }).waitFor({ state: 'detached' });
}
