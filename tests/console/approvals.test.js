// Approvals: what is shown is what is sent, and the admin learns what came of it.

import assert from 'node:assert/strict';
import { rule, saveRules } from './support/blocking.js';
import { button, complete, dialog, enter, labelled, region, rows } from './support/browser.js';
import { ORG } from './support/daemon.js';
import { scene } from './support/scene.js';
import { model, sdk } from './support/sdk.js';
import { becomes, shows } from './support/wait.js';

const ask = (daemon, tool = 'pay') => daemon.ctl('policy', 'add', 'careful', '--ask', tool);
const waiting = (daemon, count) => becomes(async () => (await daemon.api('GET', `${ORG}/approvals`)).length, count);

scene(
  'long and decimal numbers from real SDKs are shown as sent, and sent as shown',
  async ({ daemon, server, open }) => {
    await ask(daemon);
    const page = await open('Human in the loop');
    let said = sdk(daemon, 'mcp', server.url, '{"account": 20000000000000000001, "amount": 10.0}');
    await shows(page.getByRole('article'), '"account": 20000000000000000001', '"amount": 10.0');
    await button(page, 'Edit').click();
    const shown = await labelled(dialog(page), 'Arguments').inputValue();
    await enter(dialog(page), { Arguments: shown.replace('10.0', '1.0') });
    await button(page, 'Approve with these arguments').click();
    await shows(dialog(page).getByRole('alert'), 'cannot keep every digit of 20000000000000000001');
    await complete(page, 'Approve with these arguments', { Arguments: shown });
    assert.equal(await said, 'done');
    assert.match(server.bodies[0], /"account":20000000000000000001,"amount":10.0/);

    const args = '{"account":20000000000000000001,"amount":10.0}';
    said = sdk(daemon, 'openai', await model('pay', args));
    await shows(page.getByRole('article'), 'Model', '"account": 20000000000000000001', '"amount": 10.0');
    await button(page, 'Approve').click();
    assert.equal(await said, args);
  },
);

scene('an approval for a period frees the second call, is listed, and can be ended', async ({ daemon, open, call }) => {
  await ask(daemon);
  const page = await open('Human in the loop');
  const calls = [call('pay', { n: 1 }), call('pay', { n: 2 })];
  await becomes(() => page.getByRole('article').count(), 2);
  const first = page.getByRole('article').first();
  await enter(first, { 'Approve for': 'This tool for 1 hour' });
  await button(first, 'Edit').click();
  assert.equal(await labelled(dialog(page), 'Approve for').inputValue(), '3600');
  await complete(page, 'Approve with these arguments', { Arguments: '{"n": 3}' });
  assert.deepEqual(
    (await Promise.all(calls)).map(({ isError }) => isError),
    [false, false],
  );
  const records = await daemon.ctl('audit', 'list');
  assert.ok(records.some(({ operation }) => operation === 'approval.grant'));
  assert.equal(records.filter(({ edited }) => edited).length, 1);
  const explain = async () => (await daemon.ctl('policy', 'explain', 'pay', '--server', '127.0.0.1')).outcome;
  assert.equal(await explain(), 'allow');
  await page.getByRole('button', { name: /^End / }).click();
  await shows(region(page, 'Standing approvals'), 'None');
  assert.equal(await explain(), 'ask');
});

scene('a freeze, a rotation and a change of its rule each end a standing approval', async ({ daemon, call }) => {
  await ask(daemon);
  await daemon.ctl('agent', 'add', 'coder');
  for (const ending of ['agent freeze coder', 'agent rotate coder', 'policy set careful --priority 5']) {
    await daemon.ctl('agent', 'thaw', 'coder');
    const result = call('pay', {}, { token: (await daemon.ctl('env', '--agent', 'coder')).TOOLGATE_TOKEN });
    await waiting(daemon, 1);
    await daemon.ctl('approval', 'approve', (await daemon.ctl('approval', 'list'))[0].id, '--for', '1h');
    await result;
    assert.equal((await daemon.ctl('approval', 'standing')).length, 1);
    await daemon.ctl(...ending.split(' '));
    assert.deepEqual(await daemon.ctl('approval', 'standing'), [], ending);
  }
});

scene('a card shows the command and its part, and a refusal after approval is told', async ({ daemon, open, call }) => {
  await daemon.ctl('tool', 'add', 'run', '--kind', 'shell', '--field', 'command');
  await daemon.ctl('policy', 'add', 'careful', '--ask', 'local:shell', '--command', 'git push');
  const page = await open('Human in the loop');
  const result = call('run', { command: 'make\ngit push origin' });
  await shows(page.getByRole('article'), 'Part that asked git push origin', 'command make git push origin');
  await saveRules(daemon, rule('origin', 'origin'));
  await button(page, 'Approve').click();
  await shows(dialog(page), 'refused all the same', 'origin');
  assert.ok((await result).isError);
});

scene(
  'another org’s calls are counted apart, and a client that leaves is no failure',
  async ({ daemon, server, open }) => {
    await daemon.ctl('org', 'add', 'lab');
    const { token } = await daemon.ctl('--org', 'lab', 'agent', 'add', 'coder');
    await daemon.ctl('--org', 'lab', 'policy', 'add', 'careful', '--ask', 'pay');
    const page = await open('Human in the loop');
    const leave = new AbortController();
    const result = daemon.proxied(server.url, 'pay', {}, { token, signal: leave.signal }).catch(() => {});
    await shows(page.getByRole('main'), 'Calls wait in the org lab: 1', 'No calls are waiting');
    assert.equal(await page.locator('.count').innerText(), '');
    leave.abort();
    await result;
    await page.goto(`${daemon.origin}/#/activity?org=lab&kind=call`);
    await shows(rows(page), 'Withdrawn');
    const { failed, withdrawn, calls } = await daemon.ctl('--org', 'lab', 'stats');
    assert.deepEqual([failed, withdrawn, calls], [0, 1, 1]);
  },
);
