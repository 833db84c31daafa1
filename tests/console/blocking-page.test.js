// The Call blocking page: its draft, its Add rule dialog, its test areas and Save.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { GUARD, expand, item, listed, openTest, rule, save, saveRules, savedIds, tryCall } from './support/blocking.js';
import { button, complete, dialog, enter, labelled, region, rows, visit } from './support/browser.js';
import { run } from './support/daemon.js';
import { scene } from './support/scene.js';
import { becomes, shows } from './support/wait.js';

scene(
  'Security groups Human in the loop with Call blocking, which protects government domains by default',
  async ({ daemon, open }) => {
    const page = await open('Call blocking');
    assert.deepEqual(await page.getByRole('group', { name: 'Security' }).getByRole('link').allInnerTexts(), [
      'Human in the loop',
      'Call blocking',
    ]);
    assert.doesNotMatch(await readFile(daemon.configFile, 'utf8'), /guard/);
    assert.ok(await labelled(page, 'Enable call blocking').isChecked());
    const all = await openTest(page, 'Test all rules');
    for (const target of ['https://www.example.gov/a', 'example.gov.cn', '*.gov', 'EXAMPLE.GOV']) {
      await tryCall(all, 'scan', { target }, /Blocked.*Matched text \S*gov/i);
    }
    await tryCall(all, 'scan', { target: 'governance.example' }, 'Not blocked');
  },
);

scene(
  'adding, editing, switching and deleting change a draft that only Save applies, at once',
  async ({ daemon, server, open, call }) => {
    await saveRules(
      daemon,
      rule('edited', 'old'),
      rule('switched', 'quiet', { enabled: false }),
      rule('deleted', 'gone'),
    );
    const [before, configFile] = [await daemon.api('GET', GUARD), await readFile(daemon.configFile, 'utf8')];
    const page = await open('Call blocking');
    await button(page, 'Add rule').click();
    await complete(page, 'Add to list', { Name: 'Production', Pattern: 'prod-db', Reminder: 'Leave {match} alone.' });
    await enter(await expand(page, 'edited'), { Pattern: 'new' });
    await labelled(item(page, 'switched'), 'Enabled').check();
    await button(item(page, 'deleted'), 'Delete').click();

    await tryCall(await openTest(page, 'Test all rules'), 'query', { db: 'prod-db' }, 'Leave prod-db alone.');
    assert.deepEqual(await daemon.api('GET', GUARD), before, 'a test updates nothing');
    assert.deepEqual(await daemon.api('GET', '/api/audit?kind=call'), [], 'a test executes nothing');
    await visit(page, 'Agents');
    await visit(page, 'Call blocking');
    assert.deepEqual(await listed(page), ['edited', 'switched', 'Production']);

    const blocked = async () => {
      const words = ['prod-db', 'old', 'new', 'quiet', 'gone'];
      const results = await Promise.all(words.map((word) => call('query', { word })));
      return words.filter((_, index) => results[index].blocked);
    };
    assert.deepEqual(await blocked(), ['old', 'gone']);
    await save(page);
    server.calls.length = 0;
    assert.deepEqual(await blocked(), ['prod-db', 'new', 'quiet']);
    assert.deepEqual(server.calls.map((reached) => reached.arguments.word).sort(), ['gone', 'old']);
    assert.equal(await readFile(daemon.configFile, 'utf8'), configFile, 'saving touches nothing but the guard');

    await labelled(page, 'Enable call blocking').uncheck();
    await button(page, 'Discard').click();
    await becomes(() => labelled(page, 'Enable call blocking').isChecked(), true);
  },
);

scene(
  'the Add rule dialog has its own draft and test, checks the syntax, and Cancel changes nothing',
  async ({ daemon, open }) => {
    await saveRules(daemon, rule('first', 'secret'));
    const page = await open('Call blocking');
    const all = await openTest(page, 'Test all rules');
    await tryCall(all, 'page_tool', { a: 'secret' }, 'Rule first');

    await button(page, 'Add rule').click();
    const own = region(dialog(page), 'Test this rule');
    assert.equal(await labelled(own, 'Tool name').inputValue(), '');
    await enter(dialog(page), { Name: 'Draft', Pattern: 'secret-\\d' });
    await tryCall(own, 'dialog_tool', { a: 'secret-7' }, 'Rule Draft', 'Matched text secret-7');
    for (const unsupported of ['(unclosed', 'a(?=b)', '(?<!a)b', '(a)\\1']) {
      await enter(dialog(page), { Pattern: unsupported });
      await Promise.all([
        page.waitForResponse((answer) => answer.status() === 400),
        button(dialog(page), 'Add to list').click(),
      ]);
      await shows(dialog(page).getByRole('alert'), /pattern/);
    }
    await enter(dialog(page), { Pattern: 'valid' });
    await complete(page, 'Cancel');
    assert.deepEqual(await listed(page), ['first']);
    assert.ok(await button(page, 'Save').isDisabled());
    await shows(all.getByRole('status'), 'Rule first');

    await button(page, 'Add rule').click();
    assert.equal(await labelled(dialog(page), 'Pattern').inputValue(), '');
    await complete(page, 'Add to list', { Name: 'First', Pattern: 'other' });
    assert.deepEqual(await savedIds(daemon), ['first']);
    await save(page);
    assert.deepEqual(await savedIds(daemon), ['first', 'first-2']);
  },
);

scene(
  'Test all rules, in the header, honours order and switches; the first enabled match gives the reminder',
  async ({ daemon, open, call }) => {
    await saveRules(
      daemon,
      rule('wide', 'key', { message: 'from wide' }),
      rule('narrow', 'key-1', { message: 'from narrow' }),
    );
    const page = await open('Call blocking');
    await button(page.locator('.page-header'), 'Test all rules').click();
    const expect = (text) => tryCall(region(page, 'Test all rules'), 'read', { a: 'key-1' }, text);
    await expect('from wide');
    await button(item(page, 'narrow'), 'Move up').press('Enter');
    assert.deepEqual(await listed(page), ['narrow', 'wide']);
    assert.equal(await item(page, 'narrow').locator(':focus').count(), 1);
    await expect('from narrow');
    await save(page);
    assert.match((await call('read', { a: 'key-1' })).content[0].text, /from narrow/);
    await labelled(item(page, 'narrow'), 'Enabled').uncheck();
    await expect('from wide');
    await labelled(page, 'Enable call blocking').uncheck();
    await expect(/Not blocked ?Call blocking is off/);
    await save(page);
    assert.equal((await call('read', { a: 'key-1' })).isError, false);
  },
);

scene(
  'Test this rule opens below its editor, ignores both switches and the other rules, and keeps its own inputs',
  async ({ daemon, open }) => {
    const rules = [
      rule('greedy', '.+', { message: 'greedy saw {match}' }),
      rule('off', 'b+', { enabled: false, message: 'off saw {match}' }),
    ];
    await daemon.api('PUT', GUARD, { enabled: false, rules });
    const page = await open('Call blocking');
    const all = await openTest(page, 'Test all rules');
    const greedy = await openTest(await expand(page, 'greedy'), 'Test this rule');
    const off = await openTest(await expand(page, 'off'), 'Test this rule');
    const [editor, area] = [await labelled(item(page, 'off'), 'Reminder').boundingBox(), await off.boundingBox()];
    assert.ok(area.y > editor.y + editor.height && area.y < editor.y + editor.height + 120);

    await tryCall(off, 'one', { a: 'abbc' }, 'Matched text bb', 'Reminder off saw bb');
    await tryCall(greedy, 'two', {}, 'Matched text two', 'Reminder greedy saw two');
    await tryCall(all, 'three', {}, 'Not blocked');
    await button(item(page, 'off'), 'Move up').click();
    assert.deepEqual(await Promise.all([off, greedy, all].map((each) => labelled(each, 'Tool name').inputValue())), [
      'one',
      'two',
      'three',
    ]);
    await shows(off.getByRole('status'), 'off saw bb');
    await shows(greedy.getByRole('status'), 'greedy saw two');

    await enter(item(page, 'off'), { Pattern: 'c' });
    assert.equal(await off.locator('.answer').textContent(), '', 'a result does not outlive its rule');
    await enter(off, { 'Arguments (JSON)': '{"a":' });
    await button(off, 'Run test').click();
    await shows(off.getByRole('alert'), 'not valid JSON');
  },
);

scene(
  'reminders fill in their placeholders, a named group picks the match, and an empty one has a default',
  async ({ daemon, open }) => {
    await saveRules(
      daemon,
      rule('Users', 'user=(?P<match>\\w+);', { message: '{rule} stopped {tool} at {match}' }),
      rule('plain', 'zebra'),
    );
    const all = await openTest(await open('Call blocking'), 'Test all rules');
    await tryCall(all, 'login', { q: 'user=root;' }, 'Matched text root Reminder Users stopped login at root');
    await tryCall(all, 'login', { q: 'zebra' }, /Rule plain .*Reminder \S+ \S+ \S+/);
  },
);

scene(
  'checks read the tool name, the JSON, nested strings and keys, and three rounds of percent decoding',
  async ({ daemon, open }) => {
    await saveRules(daemon, rule('word', '^a/b$'), rule('json', '"force":true'));
    const all = await openTest(await open('Call blocking'), 'Test all rules');
    await tryCall(all, 'a/b', {}, 'Rule word');
    await tryCall(all, 'tool', { force: true }, 'Rule json');
    for (const args of [{ x: [{ y: 'a/b' }] }, { x: { 'a/b': 1 } }, { x: 'a%2Fb' }, { x: 'a%25252Fb' }])
      await tryCall(all, 'tool', args, 'Matched text a/b');
    await tryCall(all, 'tool', { x: 'a%2525252Fb' }, 'Not blocked');
  },
);

scene(
  'Save validates disabled rules, sizes and the count, and a refusal keeps the protection and the draft',
  async ({ daemon, open, call }) => {
    const filler = Array.from({ length: 98 }, (_, index) => rule(`filler-${index}`, `filler${index}`));
    const before = await saveRules(daemon, rule('active', 'secret'), rule('off', 'x', { enabled: false }), ...filler);
    const page = await open('Call blocking');
    const refused = async (why) => {
      await Promise.all([page.waitForResponse((answer) => answer.status() === 400), button(page, 'Save').click()]);
      await shows(page.getByRole('alert'), 'Not saved', why);
      assert.deepEqual(await daemon.api('GET', GUARD), before);
    };
    const off = await expand(page, 'off');
    await labelled(item(page, 'active'), 'Enabled').uncheck();
    await enter(off, { Pattern: '(' });
    await refused('off');
    assert.ok((await call('read', { a: 'secret' })).blocked);
    await enter(off, { Pattern: 'x'.repeat(4097) });
    await refused(/4,?096/);
    await enter(off, { Pattern: 'x'.repeat(4096), Reminder: 'é'.repeat(2049) });
    await refused(/4,?096/);
    await enter(off, { Reminder: 'é'.repeat(2048) });
    await button(page, 'Add rule').click();
    await complete(page, 'Add to list', { Name: 'extra', Pattern: 'extra' });
    await refused('100');
    await button(item(page, 'extra'), 'Delete').click();
    await save(page);
    assert.equal((await call('read', { a: 'secret' })).blocked, undefined);
  },
);

scene('a write that fails keeps the protection', async ({ daemon, server, open, call }) => {
  const before = await saveRules(daemon, rule('active', 'secret'));
  const page = await open('Call blocking');
  await button(item(page, 'active'), 'Delete').click();
  await run('prlimit', [`--pid=${daemon.process.pid}`, '--fsize=0']);
  await button(page, 'Save').click();
  await page.getByRole('alert').filter({ hasText: 'Not saved' }).waitFor();
  assert.deepEqual(await daemon.api('GET', GUARD), before);
  assert.equal((await call('read', { a: 'secret' }))._meta['toolgate/refusal'].rule, 'active');
  assert.deepEqual(server.calls, []);
});

scene('a warning says what someone else saved first, and offers theirs or mine', async ({ daemon, open }) => {
  await saveRules(daemon, rule('a', 'a'), rule('b', 'b'));
  const page = await open('Call blocking');
  await button(item(page, 'a'), 'Delete').click();
  await saveRules(daemon, rule('a', 'a'), rule('b', 'b'), rule('c', 'c'));
  await button(page, 'Save').click();
  await shows(page.getByRole('alert'), 'Someone else saved first', 'They added c');
  assert.deepEqual([await savedIds(daemon), await listed(page)], [['a', 'b', 'c'], ['b']]);
  await button(page, 'Load theirs').click();
  await becomes(() => listed(page), ['a', 'b', 'c']);

  await button(item(page, 'b'), 'Delete').click();
  await saveRules(daemon);
  await button(page, 'Save').click();
  await button(page, 'Overwrite with mine').click();
  await becomes(() => savedIds(daemon), ['a', 'c']);
});

scene(
  'viewing and testing need config:read; saving needs global config:write, and is audited',
  async ({ daemon, open }) => {
    await saveRules(daemon, rule('active', 'secret'));
    for (const token of [
      await daemon.adminToken('reader', 'config:read'),
      await daemon.adminToken('scoped', 'config:write', 'default'),
    ]) {
      const page = await open('Call blocking', { token });
      await enter(await expand(page, 'active'), { Pattern: 'draft' });
      await tryCall(await openTest(page, 'Test all rules'), 'draft', {}, 'Rule active');
      assert.ok(await button(page, 'Save').isDisabled());
      await button(page, 'Save').evaluate((element) => (element.disabled = false));
      await Promise.all([page.waitForResponse((answer) => answer.status() === 403), button(page, 'Save').click()]);
    }
    const page = await open('Call blocking', { token: await daemon.adminToken('ops', 'config:write') });
    await button(item(page, 'active'), 'Delete').click();
    await save(page);
    await visit(page, 'Activity');
    await enter(page, { Orgs: 'All, and global' });
    await shows(rows(page).first(), 'Change', 'token:ops', /guard/);
  },
);
