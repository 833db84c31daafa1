// What a page says is so, and a control acts once.

import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { GUARD, expand, item, listed, openTest, rule, save, saveRules, savedIds, tryCall } from './support/blocking.js';
import { button, complete, dialog, enter, labelled, region, rows, visit } from './support/browser.js';
import { ORG } from './support/daemon.js';
import { scene } from './support/scene.js';
import { becomes, shows } from './support/wait.js';

const ctl = (daemon, line) => daemon.ctl(...line.split(' '));
const twice = (locator) => locator.dblclick({ delay: 120 });

scene(
  'an edit sends only what was edited, and lists follow changes from elsewhere',
  async ({ daemon, server, open }) => {
    await ctl(daemon, 'policy add one --allow rm');
    await ctl(daemon, 'host add two --allow a.test');
    const page = await open('Tool Policy');
    await button(page, 'Edit one').click();
    await ctl(daemon, 'policy set one --deny');
    await complete(page, 'Save rule', { Priority: '5' });
    const { action, priority } = await ctl(daemon, 'policy show one');
    assert.deepEqual([action, priority], ['deny', 5]);
    await ctl(daemon, 'policy add later --deny x');
    await shows(region(page, 'Tool rules'), 'later');

    await page.getByRole('link', { name: 'Host rules' }).click();
    await button(page, 'Edit two').click();
    await complete(page, 'Save rule', { Action: 'Deny' });
    assert.equal((await ctl(daemon, 'host list'))[0].action, 'deny');

    const credential = { header: 'X-Api-Key', secret: 'first' };
    await daemon.api('POST', `${ORG}/servers`, { name: 'notes', url: `${server.url}?api_key=hunter2`, credential });
    await visit(page, 'Registries');
    assert.doesNotMatch(await page.getByRole('main').innerText(), /hunter2/);
    await button(page, 'Edit notes').click();
    await ctl(daemon, 'server set notes --trusted');
    await enter(dialog(page), { Header: 'X-Other' });
    await button(page, 'Save').click();
    await shows(dialog(page), 'Type the credential too');
    await complete(page, 'Save', { Header: 'X-Api-Key', Credential: 'second' });
    await daemon.invoke('notes', 'read');
    assert.deepEqual(
      [server.headers.at(-1)['x-api-key'], (await ctl(daemon, 'server show notes')).trusted],
      ['second', true],
    );
  },
);

scene('a double click acts once, and the keyboard keeps a place', async ({ daemon, open }) => {
  await saveRules(daemon, rule('a', 'aaa'), rule('b', 'bbb'), rule('c', 'ccc'));
  await Promise.all(['agent add one', 'agent add two', 'policy add p --deny x'].map((line) => ctl(daemon, line)));
  const page = await open('Agents');
  await page.getByRole('button', { name: /^State/ }).click();
  await twice(button(page, 'Freeze one'));
  await shows(region(page, 'Agents'), 'Frozen');
  assert.deepEqual(
    (await ctl(daemon, 'agent list')).map(({ frozen }) => frozen),
    [true, false],
  );
  await button(page, 'Rotate token two').click();
  await button(page, 'Rotate').click();
  await labelled(page, 'Token').waitFor();
  await page.goBack();
  await page.getByRole('heading', { level: 1, name: 'Overview' }).waitFor();
  await complete(page, 'Done');

  await visit(page, 'Tool Policy');
  await twice(labelled(page, 'Enable p'));
  await becomes(async () => (await ctl(daemon, 'policy show p')).enabled, false);
  await button(page, 'Delete p').press('Enter');
  await complete(page, 'Delete');
  await becomes(() => page.evaluate(() => document.activeElement.tagName), 'MAIN');
  await button(page, 'Add rule').click();
  await page.keyboard.type('typed');
  await page.keyboard.press('Escape');
  assert.equal(await labelled(dialog(page), 'Name').inputValue(), 'typed');
  await page.keyboard.press('Escape');

  await visit(page, 'Call blocking');
  await twice(button(item(page, 'a'), 'Delete'));
  assert.deepEqual(await listed(page), ['b', 'c']);
});

scene('the guard’s test sees the name that a real call has, and warns', async ({ daemon, server, open, call }) => {
  await saveRules(daemon, rule('long', '^mcp:notes:delete_'), rule('clock', '^time_now$'));
  await ctl(daemon, `server add notes ${server.url}`);
  const page = await open('Call blocking');
  const area = await openTest(page, 'Test all rules');
  await tryCall(area, 'mcp:notes:delete_all', {}, 'Not blocked', 'see its name as delete_all');
  assert.equal((await call('delete_all')).isError, false);
  await enter(area, { Surface: 'Built-in' });
  await tryCall(area, 'time_now', {}, 'Not blocked', 'yabanin:time_now');
  assert.equal((await daemon.invoke('yabanin', 'time_now')).status, 200);
  await enter(await expand(page, 'clock'), { Pattern: '(' });
  await tryCall(area, 'x', {}, 'The pattern of “clock”');
  await enter(item(page, 'clock'), { Pattern: 'foo|bar|' });
  assert.equal(await area.getByRole('alert').count(), 0);
  await save(page);
  await shows(dialog(page), 'matches everything');
});

scene(
  'two edits of the guard are both kept, a lost answer is checked, and no draft outlives its admin',
  async ({ daemon, open }) => {
    await saveRules(daemon, rule('a', 'aaa'), rule('b', 'bbb'));
    const page = await open('Call blocking');
    await enter(await expand(page, 'a'), { Pattern: 'mine' });
    await saveRules(daemon, rule('b', 'theirs'), rule('a', 'aaa'));
    await shows(page.getByRole('main'), 'Someone else has saved since', 'They changed b', 'They reordered');
    await button(page, 'Save').click();
    await button(page, 'Keep both').click();
    await page.route(`**${GUARD}`, async (route) => {
      if (route.request().method() !== 'PUT') return route.continue();
      await daemon.api('PUT', GUARD, route.request().postData());
      await route.abort();
    });
    await save(page);
    assert.deepEqual(
      (await daemon.api('GET', GUARD)).rules.map(({ pattern }) => pattern),
      ['theirs', 'mine'],
    );

    await button(item(page, 'a'), 'Delete').click();
    await button(page, 'Sign out').click();
    for (const wrong of ['tgt_wrong', 'tgt_12…']) {
      await enter(page, { 'Or use an admin token': wrong });
      await button(page, 'Sign in').click();
      await shows(page.getByRole('main'), 'not an admin token of this daemon');
    }
    await enter(page, { 'Or use an admin token': await daemon.adminToken('next', 'config:read', 'default') });
    await button(page, 'Sign in').click();
    await visit(page, 'Call blocking');
    assert.deepEqual(await listed(page), await savedIds(daemon));
    await page.goto(`${daemon.origin}/#/agents?org=other`);
    await shows(page.getByRole('main'), 'No agents yet');
    for (const title of ['Runs', 'Usage', 'Fleet', 'Secrets', 'Registries', 'Tool Policy']) await visit(page, title);
    assert.ok(await button(page, 'Add rule').isDisabled());
  },
);

scene('a rule drafted over a suggested set has its effect, for each agent', async ({ daemon, open, call }) => {
  const tokens = [(await ctl(daemon, 'agent add coder')).token, (await ctl(daemon, 'agent add tester')).token];
  for (const token of tokens) await call('删除', {}, { token });
  await daemon.api('PUT', `${ORG}/rules`, await daemon.api('GET', `${ORG}/rules/suggest`));
  const page = await open('Activity');
  for (const [at, agent] of ['coder', 'tester'].entries()) {
    await rows(page).filter({ hasText: 'Completed' }).filter({ hasText: agent }).first().click();
    await button(page, 'New tool rule').click();
    await complete(page, 'Save rule');
    assert.ok((await call('删除', {}, { token: tokens[at] })).blocked, agent);
  }
  await visit(page, 'Tool Policy');
  await button(page, 'Add rule').click();
  await enter(dialog(page), { Name: 'too-late', Tool: 'mcp:127.0.0.1:删除', Action: 'Allow', Agent: 'coder' });
  await button(page, 'Save rule').click();
  await page
    .getByRole('button', { name: /^Edit deny-coder/ })
    .and(dialog(page).getByRole('button'))
    .click();
  await complete(page, 'Save rule', { Priority: '200' });
  assert.equal((await call('删除', {}, { token: tokens[0] })).isError, false);
});

scene('each figure’s link opens just the records that it counts', async ({ daemon, server, open, call }) => {
  await ctl(daemon, 'policy add no --deny drop');
  await Promise.all([
    call('read'),
    call('read'),
    call('read', { fail: true }),
    call('drop'),
    daemon.invoke('yabanin', 'time_now'),
  ]);
  await ctl(daemon, 'host add shut --deny 127.0.0.1');
  await daemon.proxied(server.url, 'read');
  await ctl(daemon, 'mode monitor');
  await call('drop');
  const page = await open('Overview', { timezoneId: 'Asia/Kathmandu' });
  const links = await page
    .locator('a.tile, .asides a, .ranking li')
    .evaluateAll((all) =>
      all.map((it) => [(it.querySelector('a') ?? it).href, (it.querySelector('strong, .number') ?? it).innerText]),
    );
  assert.ok(links.length >= 12, String(links));
  for (const [address, figure] of links) {
    await page.goto(address);
    await page.getByRole('heading', { level: 1, name: 'Activity' }).waitFor();
    await becomes(() => rows(page).count(), figure.includes('%') ? 5 : parseInt(figure));
  }
  await page.goto(`${daemon.origin}/#/activity?kind=call&monitored=true`);
  await becomes(() => rows(page).count(), 1);
  const [{ time }] = await ctl(daemon, 'audit list --kind call -n 1');
  await shows(rows(page), new Date(time).toLocaleTimeString('en-GB', { timeZone: 'Asia/Kathmandu' }));
  await rows(page).click();
  await button(page, 'New tool rule').click();
  assert.equal(await labelled(dialog(page), 'Action').inputValue(), 'allow');
});

scene(
  'the last filter wins, Back undoes it, and a failed load shows no old figures',
  async ({ daemon, open, call }) => {
    await ctl(daemon, 'policy add no --deny drop');
    await Promise.all([call('read'), call('drop')]);
    const page = await open('Activity');
    await page.route('**/api/audit*', (route) => setTimeout(150).then(() => route.continue()));
    for (const Status of ['Completed', 'Failed', 'Denied']) await enter(page, { Status });
    await becomes(() => rows(page).locator('.badge').allInnerTexts(), ['Denied']);
    await page.goBack();
    await becomes(() => labelled(page, 'Status').inputValue(), 'failed');
    await visit(page, 'Overview');
    await page.route('**/stats*', (route) => route.abort());
    await enter(page, { Period: 'Last hour' });
    await shows(page.getByRole('main'), 'does not answer');
    assert.ok(await page.locator('.tiles').isHidden());
  },
);
