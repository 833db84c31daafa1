// Conditions, runs, usage, secrets, pins and the history, from the browser to a real call.

import assert from 'node:assert/strict';
import { button, complete, dialog, enter, region, rows, visit } from './support/browser.js';
import { ORG, request } from './support/daemon.js';
import { scene } from './support/scene.js';
import { model, sdk } from './support/sdk.js';
import { becomes, shows } from './support/wait.js';

const ctl = (daemon, line) => daemon.ctl(...line.split(' '));

scene('conditions are edited and tried, and a refused command drafts its own rule', async ({ daemon, open, call }) => {
  const page = await open('Tool Policy');
  await page.getByRole('link', { name: 'Tool kinds' }).click();
  await button(page, 'Add tool').click();
  await complete(page, 'Save', { Tool: 'run' });
  await page.getByRole('link', { name: 'Tool rules' }).click();
  await button(page, 'Add rule').click();
  for (const summary of await dialog(page).locator('summary').all()) await summary.click();
  await enter(dialog(page), { Name: 'no-git', Tool: 'local:shell', Commands: 'git', 'Call to try': 'make && git log' });
  await button(page, 'Try').click();
  await shows(dialog(page).getByRole('status'), /make local:shell Allow/, /git log local:shell Deny no-git/);
  await complete(page, 'Save rule');
  assert.ok((await call('run', { command: 'git log' })).blocked);

  await visit(page, 'Activity');
  await rows(page).filter({ hasText: 'Denied' }).click();
  await button(page, 'Rule for git log').click();
  await complete(page, 'Save rule');
  assert.deepEqual(
    [(await call('run', { command: 'git log' })).isError, (await call('run', { command: 'git push' })).isError],
    [false, true],
  );
});

scene('a preset is removed at once, and the history rolls back and applies', async ({ daemon, open }) => {
  await ctl(daemon, 'preset apply network-off');
  const count = async () => (await ctl(daemon, 'policy list')).length;
  const [page, before] = [await open('Tool Policy'), await count()];
  await button(page, 'Presets').click();
  await complete(page, 'Remove preset');
  assert.equal(await count(), 0);
  await page.getByRole('link', { name: 'History' }).click();
  await page
    .getByRole('button', { name: /^Roll back to/ })
    .nth(1)
    .click();
  await complete(page, 'Roll back');
  assert.equal(await count(), before);
  await button(page, 'Edit all rules').click();
  await enter(dialog(page), { 'Rules file': '{"version": 1, "policies": []}' });
  await button(page, 'Review changes').click();
  await shows(dialog(page), `Apply ${before} changes?`);
  await complete(page, 'Apply');
  assert.equal(await count(), 0);
});

scene(
  'a run is a timeline with its label, refusal and cost, and usage stands beside its budget',
  async ({ daemon, open, call }) => {
    await ctl(daemon, 'policy add reads --watch browse --marks web');
    await ctl(daemon, 'policy add then --deny send --after web');
    const page = await open('Usage');
    await button(page, 'Add budget').click();
    await complete(page, 'Save', { Name: 'daily', Amount: '2k/day' });
    await sdk(daemon, 'openai', await model('browse', '{}'));
    assert.ok((await call('send')).blocked);
    await enter(page, { Period: 'Last hour' });
    await shows(region(page, 'By agent and model'), 'anonymous m 1 0 1,200 0 34 1.2340');
    await shows(region(page, 'Budgets'), '1,234 by anonymous');

    await visit(page, 'Runs');
    await page.getByRole('link', { name: 'standing-anonymous' }).click();
    await shows(region(page, 'Timeline'), /Asked m .*1,200 in .*browse.*marks web.*Denied.*send/);
    await shows(region(page, 'Summary'), 'Cost 1.2340', 'web since browse');
    await button(page, 'Clear labels').click();
    await complete(page, 'Clear labels');
    assert.equal((await call('send')).isError, false);
  },
  'prices.m = { input = 1000, output = 1000 }',
);

scene('a secret is write-only, and the leak check is switched', async ({ daemon, open }) => {
  const [page, value] = [await open('Secrets'), `key-${Math.random()}`];
  await button(page, 'Add secret').click();
  await complete(page, 'Save', { Name: 'github', Value: value, Hosts: 'api.test', Variables: 'GH_TOKEN' });
  await button(page, 'Edit github').click();
  assert.ok(!(await page.content()).includes(value));
  await complete(page, 'Save', { Paths: '/repos/**' });
  await shows(region(page, 'Secrets'), 'api.test', '/repos/**', 'GH_TOKEN');
  await button(page, 'Change').click();
  await complete(page, 'Save', { 'Leak check': 'Refuse' });
  assert.equal((await daemon.api('GET', `${ORG}/leaks`)).mode, 'refuse');
});

scene('a changed tool is shown as a difference, and accepted', async ({ daemon, server, open, call }) => {
  await ctl(daemon, `server add notes ${server.url} --pin`);
  const list = {
    method: 'POST',
    path: server.url,
    headers: { host: new URL(server.url).host },
    body: { jsonrpc: '2.0', id: 1, method: 'tools/list' },
  };
  for (const description of ['Reads', '<b>Sends</b>']) {
    server.tools = [{ name: 'read', description }];
    await request(`http://${daemon.status.proxy}`, list);
  }
  assert.ok((await call('read')).blocked);
  const page = await open('Registries');
  await shows(region(page, 'MCP servers'), 'Tools changed');
  await button(page, 'Tools of notes').click();
  await shows(dialog(page), '- "description": "Reads"', '+ "description": "<b>Sends</b>"');
  await button(page, 'Accept read').click();
  await becomes(async () => (await call('read')).isError, false);
});

scene(
  'a host that is cut off from its fleet says so',
  async ({ open }) => shows((await open('Fleet')).getByRole('main'), 'is cut off', 'build-17'),
  `fleet = { url = "nats://127.0.0.1:1", name = "build-17", trusted_keys = ["ed25519:${'A'.repeat(43)}="] }`,
);
