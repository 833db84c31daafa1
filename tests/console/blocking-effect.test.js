// What a rule saved on the Call blocking page does to real calls.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { GUARD, listed, openTest, rule, save, saveRules, tryCall } from './support/blocking.js';
import { button, complete, dialog, enter, rows, visit } from './support/browser.js';
import { ORG, binary, request } from './support/daemon.js';
import { scene } from './support/scene.js';
import { becomes, shows } from './support/wait.js';

async function blockInBrowser(page, pattern) {
  await button(page, 'Add rule').click();
  await complete(page, 'Add to list', { Name: 'Mine', Pattern: pattern, Reminder: 'Keep away from {match}.' });
  await save(page);
}

function assertBlocked(result) {
  assert.deepEqual([result.isError, result.blocked], [true, true]);
  assert.match(result.content[0].text, /Keep away from/);
}

scene(
  'a saved rule stops built-in, registered and proxied MCP calls, whatever a policy allows',
  async ({ daemon, server, open, call }) => {
    await daemon.api('POST', `${ORG}/servers`, { name: 'mock', url: server.url });
    await daemon.api('POST', `${ORG}/tool-policies`, { name: 'all', tool: '*', action: 'allow' });
    await blockInBrowser(await open('Call blocking'), 'vault|time_now');
    assertBlocked((await daemon.invoke('yabanin', 'time_now')).json);
    assertBlocked(await call('read', { path: 'vault' }));
    // More than enough to open the server's circuit breaker, if blocks counted as its failures.
    for (let attempt = 0; attempt < 20; attempt++)
      assertBlocked((await daemon.invoke('mock', 'read', { path: 'vault' })).json);
    assert.equal((await daemon.invoke('mock', 'read', { path: 'notes' })).json.content[0].text, 'done');
    assert.deepEqual(server.calls, [{ name: 'read', arguments: { path: 'notes' } }]);
  },
);

scene('a running mcp-stdio obeys a saved rule, with no restart', async ({ daemon, open }) => {
  const stdio = spawn(binary('toolgatectl'), ['--socket', daemon.socket, 'mcp-stdio'], {
    env: { TOOLGATE_URL: `http://${daemon.status.proxy}` },
  });
  const lines = createInterface(stdio.stdout)[Symbol.asyncIterator]();
  const tell = (message) => stdio.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const ask = async (id, method, params) => {
    tell({ id, method, params });
    return JSON.parse((await lines.next()).value).result;
  };
  try {
    await ask(1, 'initialize', {
      protocolVersion: '2025-06-18',
      capabilities: {},
      clientInfo: { name: 'test', version: '1' },
    });
    tell({ method: 'notifications/initialized' });
    assert.match((await ask(2, 'tools/call', { name: 'time_now', arguments: {} })).content[0].text, /rfc3339/);
    await blockInBrowser(await open('Call blocking'), 'time_now');
    assertBlocked(await ask(3, 'tools/call', { name: 'time_now', arguments: {} }));
  } finally {
    stdio.kill();
  }
});

scene(
  'Blocked is its own status with its reason, across a restart, and stays out of the success rate',
  async ({ daemon, open, call }) => {
    await blockInBrowser(await open('Call blocking'), 'vault');
    for (const args of [{}, {}, {}, { fail: true }, { a: 'vault' }, { a: 'vault' }]) await call('read', args);
    await becomes(async () => (await daemon.api('GET', '/api/audit?kind=call')).length, 6);
    await daemon.kill();
    await daemon.launch();
    const page = await open('Overview');
    await shows(
      page.locator('.tiles'),
      'Calls 6',
      'Success rate 75.0%',
      'Completed 3',
      'Failed 1',
      'Denied 0',
      'Blocked 2',
    );
    await page.getByRole('link', { name: /^Blocked/ }).click();
    await becomes(() => rows(page).count(), 2);
    await shows(rows(page).first(), 'Blocked', 'Keep away from vault.');
    await rows(page).first().click();
    await shows(dialog(page), 'Status Blocked', 'Keep away from vault.');
  },
);

scene('a saved rule does not cancel a call that has left', async ({ server, open, call }) => {
  let release;
  server.hold = new Promise((resolve) => (release = resolve));
  const page = await open('Call blocking');
  const underWay = call('read', { a: 'vault' });
  await becomes(() => server.calls.length, 1);
  await blockInBrowser(page, 'vault');
  release();
  assert.equal((await underWay).content[0].text, 'done');
  assertBlocked(await call('read', { a: 'vault' }));
});

scene('no approval, edit or standing approval gets past a rule', async ({ daemon, server, open, call }) => {
  await daemon.api('POST', `${ORG}/tool-policies`, { name: 'ask', tool: 'read', action: 'ask' });
  const page = await open('Call blocking');
  await blockInBrowser(page, 'vault');
  await visit(page, 'Human in the loop');
  const asked = async (args, answer) => {
    const result = call('read', args);
    await answer();
    await shows(page.getByRole('main'), 'No calls are waiting');
    return result;
  };
  const refusedAllTheSame = async () => {
    await shows(dialog(page), 'refused all the same');
    await complete(page, 'Close');
  };
  const edit = async () => {
    await button(page, 'Edit').click();
    await complete(page, 'Approve with these arguments', { Arguments: '{"a": "vault"}' });
    await refusedAllTheSame();
  };
  const approve = async () => {
    await button(page, 'Approve').click();
    await refusedAllTheSame();
  };
  assertBlocked(await asked({ a: 'notes' }, edit));
  assertBlocked(await asked({ a: 'vault' }, approve));
  await asked({ a: 'notes' }, async () => {
    await enter(page, { 'Approve for': 'This tool for 1 hour' });
    await button(page, 'Approve').click();
  });
  await call('read', { a: 'more notes' });
  assertBlocked(await call('read', { a: 'vault' }));
  assert.deepEqual(
    server.calls.map((reached) => reached.arguments.a),
    ['notes', 'more notes'],
  );
});

scene('a YAML section counts once imported, and must give both enabled and rules', async ({ daemon, open }) => {
  const file = join(daemon.dir, 'guard.yaml');
  const importing = (yaml) => writeFile(file, yaml).then(() => daemon.ctl('guard', 'import', file));
  await assert.rejects(importing('tool_guard:\n  enabled: true\n'), /rules/);
  await assert.rejects(importing('tool_guard:\n  rules: []\n'), /enabled/);
  const page = await open('Call blocking');
  assert.equal((await listed(page)).length, 1);
  await importing('tool_guard:\n  enabled: true\n  rules: []\n');
  await page.reload();
  await shows(page.getByRole('main'), 'No rules, so no call is blocked');
});

scene(
  'matching is by text alone, the default rule leaves local tools out, and the page says what it cannot do',
  async ({ open }) => {
    const page = await open('Call blocking');
    await shows(
      page.getByRole('main'),
      'IP address',
      'DNS alias',
      'redirect',
      'harmless mention',
      'terminal',
      'local tools',
    );
    const all = await openTest(page, 'Test all rules');
    await tryCall(all, 'scan', { target: '192.0.2.1' }, 'Not blocked');
    await tryCall(all, 'note', { text: 'never scan example.gov' }, 'Result Blocked');
    await enter(all, { Surface: 'Model' });
    await tryCall(all, 'note', { text: 'never scan example.gov' }, 'Not blocked');
  },
);

scene('the three routes have the shapes of the specification on the console’s port', async ({ daemon }) => {
  const headers = { authorization: `Bearer ${await daemon.adminToken('ops', 'config:write')}` };
  const ask = (method, path, body) => request(daemon.origin + path, { method, headers, body });
  const config = { enabled: true, rules: [rule('one', 'x+', { name: 'One', message: 'no {match}' })] };
  await saveRules(daemon);
  assert.equal((await ask('PUT', GUARD, { rules: [] })).status, 400);
  assert.equal((await ask('PUT', GUARD, { enabled: true })).status, 400);
  const match = { ruleId: 'one', ruleName: 'One', matchedText: 'xx', message: 'no xx' };
  assert.deepEqual((await ask('POST', `${GUARD}/test`, { config, toolName: 't', arguments: { a: 'xx' } })).json, {
    blocked: true,
    match,
  });
  assert.deepEqual((await ask('POST', `${GUARD}/test`, { config, toolName: 't', arguments: {} })).json, {
    blocked: false,
  });
  assert.equal((await ask('PUT', GUARD, config)).status, 200);
  const active = (await ask('GET', GUARD)).json;
  delete active.rules[0].surfaces;
  assert.deepEqual(active, config);
});
