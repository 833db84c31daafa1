// Each page against the real daemon. Call blocking has files of its own.

import assert from 'node:assert/strict';
import { openTest, rule, saveRules, tryCall } from './support/blocking.js';
import { button, complete, dialog, enter, labelled, region, rows, visit } from './support/browser.js';
import { ORG } from './support/daemon.js';
import { scene } from './support/scene.js';
import { becomes, shows } from './support/wait.js';

const addPolicy = (daemon, name, action, tool) => daemon.api('POST', `${ORG}/tool-policies`, { name, action, tool });
const recorded = (daemon, count) => becomes(async () => (await daemon.api('GET', `${ORG}/stats`)).calls, count);

scene(
  'Overview charts the four statuses apart, ranks tools, agents and hosts, and switches the mode',
  async ({ daemon, open, call }) => {
    const page = await open('Overview');
    await shows(page.getByRole('main'), 'No tool calls in this period', 'toolgatectl run', 'Enforcing');
    await addPolicy(daemon, 'no-deletes', 'deny', 'delete_*');
    await saveRules(daemon, rule('vault', 'vault'));
    await Promise.all([call('read'), call('read', { fail: true }), call('delete_repo'), call('read', { a: 'vault' })]);
    await recorded(daemon, 4);
    await enter(page, { Period: 'Last hour' });
    await shows(
      page.locator('.tiles'),
      'Calls 4',
      'Success rate 50.0%',
      'Completed 1',
      'Failed 1',
      'Denied 1',
      'Blocked 1',
    );
    for (const status of ['completed', 'failed', 'denied', 'blocked'])
      assert.ok(await page.locator(`.bars [data-word=${status}]`).isVisible(), status);
    await shows(region(page, 'Top tools'), /:read 3 .*:delete_repo 1/);
    await shows(region(page, 'Top agents'), 'anonymous 4');
    await shows(region(page, 'Top hosts'), '127.0.0.1 4');
    await page.locator('.bars').press('ArrowLeft');
    await shows(page.locator('.readout'), /Completed \d · Failed \d · Denied \d · Blocked \d/);

    await button(page, 'Switch to monitor').click();
    await complete(page, 'Switch');
    await shows(page.getByRole('complementary'), 'Monitor mode');
    assert.equal((await call('delete_repo')).isError, false);
    await visit(page, 'Activity');
    await shows(rows(page).first(), 'Completed', 'Would deny');
  },
);

scene(
  'a tool rule saved in the browser stops a real call, and can be explained, edited, switched off and deleted',
  async ({ daemon, server, open, call }) => {
    const page = await open('Tool Policy');
    await shows(region(page, 'Tool rules'), 'No rules, so every tool is allowed');
    await button(page, 'Add rule').click();
    await enter(dialog(page), { Name: 'no-deletes', Tool: 'de*ete' });
    await button(page, 'Save rule').click();
    await shows(dialog(page).getByRole('alert'), /\*|star/);
    await complete(page, 'Save rule', { Tool: 'delete_*' });
    assert.equal((await call('delete_repo'))._meta['toolgate/refusal'].rule, 'no-deletes');
    assert.deepEqual(server.calls, []);

    await addPolicy(daemon, 'rest', 'allow', '*');
    await enter(page, { Agent: 'coder', Tool: 'delete_repo' });
    await button(page, 'Explain').click();
    await shows(page.locator('.answer'), /^Deny/, /no-deletes Deny .*Wins rest Allow/);
    await labelled(page, 'Enable no-deletes').uncheck();
    await shows(page.locator('.answer'), /^Allow/);
    assert.equal((await call('delete_repo')).isError, false);

    await button(page, 'Edit no-deletes').click();
    await complete(page, 'Save rule', { Action: 'Allow', Limit: '10/min', Priority: '5', Agent: 'coder' });
    await shows(dialog(page), 'may not do what you meant');
    await complete(page, 'Close');
    const { action, limit, priority, subject, enabled } = await daemon.api('GET', `${ORG}/tool-policies/no-deletes`);
    assert.deepEqual([action, limit, priority, subject, enabled], ['allow', '10/min', 5, 'coder', false]);
    await button(page, 'Delete no-deletes').click();
    await complete(page, 'Delete');
    assert.equal(await rows(region(page, 'Tool rules')).count(), 1);
  },
);

scene('a preset is previewed before it is applied, to the org that the switcher shows', async ({ daemon, open }) => {
  await daemon.api('POST', '/api/organizations', { name: 'research' });
  const page = await open('Tool Policy');
  await enter(page, { Org: 'research' });
  await page.locator('nav.tabs a[href*=research]').first().waitFor();
  await button(page, 'Presets').click();
  await enter(dialog(page), { Preset: 'internal-only' });
  await shows(dialog(page), 'Allow yabanin:web_fetch');
  const previewed = await rows(dialog(page)).count();
  await complete(page, 'Apply preset');
  assert.equal((await daemon.api('GET', '/api/organizations/research/tool-policies')).length, previewed);
  assert.deepEqual(await daemon.api('GET', `${ORG}/tool-policies`), []);
  await button(page, 'Presets').click();
  await complete(page, 'Apply preset', { Preset: 'internal-only' });
  await shows(page.locator('#toasts'), `0 rules created, ${previewed} already there`);
});

scene('a host rule saved in the browser stops a real request', async ({ daemon, server, open }) => {
  const page = await open('Tool Policy');
  await page.getByRole('link', { name: 'Host rules' }).click();
  await button(page, 'Add host rule').click();
  await complete(page, 'Save rule', { Name: 'no-mock', Host: '127.0.0.1' });
  assert.equal((await daemon.proxied(server.url, 'read')).status, 403);
  await button(page, 'Delete no-mock').click();
  await complete(page, 'Delete');
  assert.equal((await daemon.proxied(server.url, 'read')).status, 200);
});

scene('thousands of rules are paged, searched and sorted', async ({ daemon, open }) => {
  const policies = Array.from({ length: 3000 }, (_, n) => ({
    name: `rule-${n}`,
    tool: `tool_${n}`,
    action: 'deny',
    priority: n % 1000,
  }));
  await daemon.api('PUT', `${ORG}/rules`, { version: 1, policies });
  const list = region(await open('Tool Policy'), 'Tool rules');
  assert.equal(await rows(list).count(), 50);
  await button(list, 'Next').click();
  await shows(list, '51–100 of 3,000');
  await list.getByRole('button', { name: /^Priority/ }).click({ clickCount: 2 });
  await shows(rows(list).first(), /Every agent 999/);
  await list.getByRole('searchbox').fill('TOOL_2718 deny');
  assert.deepEqual(await rows(list).locator('strong').allInnerTexts(), ['rule-2718']);
});

scene(
  'the live queue shows exact arguments, and approves, edits and rejects',
  async ({ daemon, server, open, call }) => {
    await addPolicy(daemon, 'payments', 'ask', 'pay');
    const page = await open('Human in the loop');
    const drained = () => shows(page.getByRole('main'), 'No calls are waiting');
    await drained();

    let result = call('pay', '{"account":9007199254740993}');
    await shows(page.getByRole('article'), 'anonymous', 'payments', '"account": 9007199254740993');
    await shows(page.getByRole('link', { name: 'Human in the loop' }), '1');
    assert.deepEqual(server.calls, []);
    await button(page, 'Approve').click();
    assert.equal((await result).isError, false);
    await drained();

    result = call('pay', '{"account":9007199254740993,"amount":500}');
    await button(page, 'Edit').click();
    const original = await labelled(dialog(page), 'Arguments').inputValue();
    await complete(page, 'Approve with these arguments', { Arguments: original.replace('500', '5') });
    await result;
    assert.match(server.bodies[1], /"account":9007199254740993,"amount":5}/);
    await drained();

    result = call('pay');
    await button(page, 'Reject').click();
    await complete(page, 'Reject', { Reason: 'Not today.' });
    assert.match((await result).content[0].text, /Not today\./);
    assert.equal(server.calls.length, 2);
  },
);

scene('Activity is live, filtered and paged, and leads from a record to a rule', async ({ daemon, open, call }) => {
  const page = await open('Activity');
  await shows(page.getByRole('main'), 'No calls yet', 'toolgatectl run');
  await call('drop_table', {}, { task: 'cleanup' });
  await shows(rows(page).first(), 'Completed', 'drop_table');
  assert.ok(await page.getByText('No calls yet').isHidden());
  await rows(page).first().getByRole('button').press('Enter');
  await shows(dialog(page), 'Task cleanup');
  await button(page, 'New tool rule').click();
  await complete(page, 'Save rule');
  assert.ok((await call('drop_table')).blocked);

  await enter(page, { Status: 'Denied' });
  await becomes(() => rows(page).count(), 1);
  await Promise.all([call('read'), call('drop_table')]);
  await becomes(() => rows(page).locator('.badge').allInnerTexts(), ['Denied', 'Denied']);

  for (let n = 0; n < 104; n++) await call(`bulk_${n}`);
  await recorded(daemon, 108);
  await enter(page, { Tool: 'bulk_*', Status: 'Any' });
  await becomes(() => rows(page).count(), 100);
  await button(page, 'Older').click();
  await becomes(() => rows(page).count(), 4);
  await page.reload();
  assert.equal(await labelled(page, 'Tool').inputValue(), 'bulk_*');
});

scene('an agent is added, frozen, thawed, rotated and removed', async ({ daemon, server, open }) => {
  const page = await open('Agents');
  await shows(page.getByRole('main'), 'No agents yet');
  const takeToken = async () => {
    const token = await labelled(page, 'Token').inputValue();
    await button(page, 'Done').click();
    return token;
  };
  const works = async (token) =>
    (await daemon.proxied(server.url, 'read', {}, { token })).json?.result?.isError === false;
  await button(page, 'Add agent').click();
  await enter(dialog(page), { ID: 'coder' });
  await button(dialog(page), 'Add agent').click();
  const first = await takeToken();
  assert.ok(await works(first));
  await button(page, 'Freeze coder').click();
  await shows(rows(page), 'Frozen');
  assert.ok(!(await works(first)));
  await button(page, 'Thaw coder').click();
  await shows(rows(page), 'Active');
  await button(page, 'Rotate token coder').click();
  await button(page, 'Rotate').click();
  const second = await takeToken();
  assert.deepEqual([await works(first), await works(second)], [false, true]);
  await button(page, 'Remove coder').click();
  await complete(page, 'Remove');
  assert.ok(!(await works(second)));
});

scene(
  'servers and peers are added, edited and removed, and a credential is never shown',
  async ({ daemon, server, open }) => {
    const page = await open('Registries');
    await button(page, 'Add server').click();
    await complete(page, 'Save', { Name: 'github', URL: server.url, Credential: 'hunter2' });
    assert.equal((await daemon.invoke('github', 'read')).status, 200);
    await button(page, 'Edit github').click();
    assert.equal(await labelled(dialog(page), 'Credential').inputValue(), '');
    await page.getByLabel('Trust its').check();
    await complete(page, 'Save');
    await shows(region(page, 'MCP servers'), 'trusted', 'Stored');
    await button(page, 'Edit github').click();
    await page.getByLabel('Remove the stored').check();
    await complete(page, 'Save');
    await shows(region(page, 'MCP servers'), 'None');
    await button(page, 'Add peer').click();
    await complete(page, 'Save', { Name: 'billing', URL: `${server.url}/a2a` });
    await button(page, 'Edit billing').click();
    await complete(page, 'Save', { URL: `${server.url}/v2` });
    await shows(region(page, 'A2A peers'), '/v2');
    await button(page, 'Remove billing').click();
    await complete(page, 'Remove');
    await shows(region(page, 'A2A peers'), 'No A2A peers');
  },
);

scene('markup from an agent stays text, and invisible characters show', async ({ daemon, open, call }) => {
  const markup = '<img src=x onerror=alert(1)><b>bold</b>';
  await saveRules(daemon, rule('tags', '<img.*</b>', { message: '{match} in {tool}' }));
  await addPolicy(daemon, 'ask', 'ask', 'ask*');
  await Promise.all([call(markup), call('read\u202eelif\u200b')]);
  await recorded(daemon, 2);
  const waiting = call(`ask${markup}`, { [markup]: 'a\u202eb' }, { task: markup });
  const page = await open('Overview');
  const asText = async (scope, ...more) => {
    await shows(scope, markup, ...more);
    assert.equal(await scope.locator('img, b').count(), 0);
    assert.doesNotMatch(await scope.textContent(), /[\u202e\u200b]/);
  };
  await asText(page.getByRole('main'), 'readU+202EelifU+200B');
  await visit(page, 'Activity');
  await asText(page.getByRole('main'), 'readU+202EelifU+200B');
  await rows(page).filter({ hasText: 'Blocked' }).click();
  await asText(dialog(page), `${markup} in `);
  await complete(page, 'Close');
  await visit(page, 'Call blocking');
  await tryCall(await openTest(page, 'Test all rules'), markup, {}, 'Blocked');
  await asText(page.getByRole('main'));
  await visit(page, 'Human in the loop');
  await asText(page.getByRole('article'), 'a\\u202eb');
  await button(page, 'Approve').click();
  await asText(dialog(page), 'refused all the same');
  await waiting;
});

scene(
  'every page fits a narrow window, the theme follows the system or a choice, and keys do the work',
  async ({ daemon, open, call }) => {
    await addPolicy(daemon, 'n'.repeat(60), 'deny', 't'.repeat(200));
    await call('t'.repeat(200));
    const page = await open('Overview', { viewport: { width: 360, height: 700 }, colorScheme: 'dark' });
    for (const title of [
      'Activity',
      'Runs',
      'Usage',
      'Fleet',
      'Secrets',
      'Agents',
      'Registries',
      'Human in the loop',
      'Call blocking',
      'Overview',
      'Tool Policy',
    ]) {
      await visit(page, title);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, title);
    }
    const isDark = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
    assert.ok(await isDark());
    await enter(page, { Theme: 'Light' });
    await page.reload();
    assert.ok(!(await isDark()));

    await button(page, 'Add rule').press('Enter');
    await page.keyboard.type('by-keys');
    await page.keyboard.press('Tab');
    await page.keyboard.type('rm\n');
    await dialog(page).waitFor({ state: 'detached' });
    assert.equal(await page.locator(':focus').innerText(), 'Add rule');
    assert.equal((await daemon.api('GET', `${ORG}/tool-policies/by-keys`)).tool, 'rm');
  },
);

scene('a rule shows its conditions, and keeps them when it is edited or switched', async ({ daemon, open }) => {
  const when = { command: ['git push -f', '"<b>"'], where: ['timeout > 5'] };
  await daemon.api('POST', `${ORG}/tool-policies`, { name: 'no-force', action: 'deny', tool: 'local:shell', when });
  const host = { name: 'keep', action: 'deny', host: 'api.test', when: { method: ['DELETE'] } };
  await daemon.api('POST', `${ORG}/host-rules`, host);
  const page = await open('Tool Policy');
  await shows(region(page, 'Tool rules'), 'git push -f', '"<b>"', 'timeout > 5');

  await button(page, 'Edit no-force').click();
  assert.match(await labelled(dialog(page), 'Commands').inputValue(), /^git push -f\n/);
  await enter(dialog(page), { Agent: 'nobody' });
  await button(page, 'Save rule').click();
  await shows(dialog(page), 'is stored, but', 'no agent nobody');
  await complete(page, 'Close');
  await labelled(page, 'Enable no-force').uncheck();
  await complete(page, 'Close');
  const stored = () => daemon.api('GET', `${ORG}/tool-policies/no-force`);
  await becomes(async () => (await stored()).enabled, false);
  assert.deepEqual((await stored()).when, when);

  await page.getByRole('link', { name: 'Host rules' }).click();
  await shows(region(page, 'Host rules'), 'DELETE');
});
