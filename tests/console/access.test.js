// Links, sessions, tokens, and other web pages.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdir } from 'node:fs/promises';
import http from 'node:http';
import { join } from 'node:path';
import { listed } from './support/blocking.js';
import { button, dialog, enter, labelled, visit } from './support/browser.js';
import { ORG, ROOT, request } from './support/daemon.js';
import { scene } from './support/scene.js';
import { becomes, shows } from './support/wait.js';

/** Opens a link with no browser, and answers the headers that carry the session. */
async function sessionFrom(link) {
  const { status, headers, text } = await request(link);
  assert.equal(status, 200);
  assert.match(headers['set-cookie'][0], /HttpOnly; SameSite=Strict/);
  return { cookie: headers['set-cookie'][0].split(';')[0], 'x-toolgate-session': text.match(/tgk_\w+/)[0] };
}

const statusOf = async (daemon, headers, path = '/api/me') => (await request(daemon.origin + path, { headers })).status;

scene('a link works once, and a session needs its cookie and its key', async ({ daemon }) => {
  const link = await daemon.link();
  await request(link, { method: 'HEAD' });
  await request(link, { headers: { 'sec-purpose': 'prefetch' } });
  const session = await sessionFrom(link);
  const again = await request(link);
  assert.deepEqual([again.status, again.headers['set-cookie']], [401, undefined]);
  assert.match(again.text, /toolgatectl console/);
  assert.equal(await statusOf(daemon, {}, '/login'), 401);

  assert.equal(await statusOf(daemon, session), 200);
  assert.equal(
    await statusOf(daemon, { ...session, cookie: `${session.cookie.split('=')[0]}=planted; ${session.cookie}` }),
    200,
  );
  for (const [name, value] of Object.entries(session)) assert.equal(await statusOf(daemon, { [name]: value }), 401);
  await request(`${daemon.origin}/logout`, { method: 'POST', headers: session });
  assert.equal(await statusOf(daemon, session), 401);
});

scene('loopback earns no trust: the admin API takes an admin token and no other', async ({ daemon }) => {
  const bearer = (token) => ({ authorization: `Bearer ${token}` });
  const agent = await daemon.api('POST', `${ORG}/agents`, { id: 'coder' });
  for (const headers of [{}, bearer('wrong'), bearer(agent.token)])
    assert.equal(await statusOf(daemon, headers, '/api/status'), 401);
  const headers = bearer(await daemon.adminToken('ci', 'config:read'));
  assert.ok((await request(`${daemon.origin}/api/openapi.json`, { headers })).json.paths['/api/tool-guard']);
  assert.equal((await request(`${daemon.origin}${ORG}/agents/coder`, { headers })).json.id, 'coder');
  assert.equal(await statusOf(daemon, headers, '/api/nothing'), 404);
  assert.equal(await statusOf(daemon, { ...headers, host: 'localhost:9000' }), 200);
  assert.equal(await statusOf(daemon, { ...headers, origin: 'http://127.0.0.1:1' }), 403);
  for (const path of ['/', '/api/me'])
    assert.equal(await statusOf(daemon, { ...headers, host: 'rebound.example' }, path), 403);
});

scene(
  'links and sessions have their token’s rights and end with it, even if its name is used again',
  async ({ daemon }) => {
    const token = await daemon.adminToken('team', 'config:read', 'default');
    const session = await sessionFrom(await daemon.link(token));
    const childLink = (await request(`${daemon.origin}/api/console/login-link`, { method: 'POST', headers: session }))
      .json.url;
    const [child, unused] = [await sessionFrom(childLink), await daemon.link(token)];
    const me = await request(`${daemon.origin}/api/me`, { headers: child });
    assert.deepEqual(me.json, { actor: 'token:team', permission: 'config:read', scope: 'default' });
    await daemon.api('DELETE', '/api/admin-tokens/team');
    await daemon.adminToken('team', 'config:read', 'default');
    assert.deepEqual(
      [await statusOf(daemon, session), await statusOf(daemon, child), (await request(unused)).status],
      [401, 401, 401],
    );
  },
);

scene('every asset is built in, and every answer has the strict headers', async ({ daemon }) => {
  const files = await readdir(join(ROOT, 'daemon/src/console/assets'), { recursive: true });
  const assets = files.filter((file) => /\.(js|css|svg)$/.test(file)).map((file) => [`/assets/${file}`, 200]);
  for (const [path, expected] of [...assets, ['/', 200], ['/login', 401], ['/api/me', 401], ['/assets/none.js', 404]]) {
    const { status, headers } = await request(daemon.origin + path);
    assert.equal(status, expected, path);
    assert.match(headers['content-security-policy'], /^default-src 'none';.*frame-ancestors 'none'/);
    assert.doesNotMatch(headers['content-security-policy'], /unsafe|\*/);
    assert.deepEqual([headers['x-content-type-options'], headers['cache-control']], ['nosniff', 'no-store']);
  }
});

scene('a page on another local port gets the cookie, and can neither use nor ride it', async ({ daemon, open }) => {
  let cookie;
  const other = http.createServer((incoming, response) => {
    cookie ??= incoming.headers.cookie;
    response.writeHead(200, { 'content-type': 'text/html' }).end('<p>An agent’s page</p>');
  });
  await once(other.listen(0, '127.0.0.1').unref(), 'listening');
  const page = await open('Overview');
  await page.goto(`http://127.0.0.1:${other.address().port}/`);
  assert.match(cookie, /^toolgate_/);
  assert.equal(await statusOf(daemon, { cookie }), 401);
  const reached = await page.evaluate(async (url) => {
    const send = (options) =>
      fetch(url, { method: 'POST', credentials: 'include', ...options }).then(
        (answer) => answer.ok,
        () => false,
      );
    return [
      localStorage.length,
      await send({ mode: 'no-cors' }),
      await send({ headers: { 'x-toolgate-session': 'guess' } }),
    ];
  }, `${daemon.origin}${ORG}/tool-policies/presets/network-off`);
  assert.deepEqual(reached, [0, false, false]);
  assert.deepEqual(await daemon.api('GET', `${ORG}/tool-policies`), []);
});

scene('signing in with a token, staying in, and signing out', async ({ daemon, blank }) => {
  const page = await blank();
  await page.goto(`${daemon.origin}/#/agents`);
  await shows(page.getByRole('main'), 'toolgatectl console');
  await enter(page, { 'Or use an admin token': 'wrong' });
  await button(page, 'Sign in').click();
  await shows(page.getByRole('alert'), 'admin token');
  await enter(page, { 'Or use an admin token': await daemon.adminToken('ops', 'config:write') });
  await button(page, 'Sign in').click();
  await page.getByRole('heading', { level: 1, name: 'Agents' }).waitFor();
  assert.equal(page.url(), `${daemon.origin}/#/agents`);
  await page.reload();
  await button(page, 'Sign out').click();
  await shows(page.getByRole('main'), 'Sign in');
  assert.deepEqual(await page.context().cookies(), []);
});

scene('a draft outlives the end of a session', async ({ daemon, open }) => {
  const page = await open('Call blocking', { token: await daemon.adminToken('ops', 'config:write') });
  await button(page, 'Delete').click();
  await daemon.api('DELETE', '/api/admin-tokens/ops');
  await shows(page.getByRole('main'), 'Your session has ended');
  await (await page.context().newPage()).goto(await daemon.link(await daemon.adminToken('ops', 'config:write')));
  await shows(page.getByRole('main'), 'Unsaved changes');
  assert.deepEqual(await listed(page), []);
  await daemon.kill();
  await shows(page.getByRole('main'), 'The daemon does not answer');
});

scene(
  'a scoped reader sees only its org, can ask questions, and has nothing to save with',
  async ({ daemon, open }) => {
    await daemon.api('POST', '/api/organizations', { name: 'research' });
    await daemon.api('POST', '/api/organizations/research/tool-policies', {
      name: 'no-deletes',
      tool: 'delete_*',
      action: 'deny',
    });
    const page = await open('Tool Policy', { token: await daemon.adminToken('audit', 'config:read', 'research') });
    await becomes(() => labelled(page, 'Org').locator('option').allInnerTexts(), ['research']);
    await enter(page, { Tool: 'delete_repo' });
    await button(page, 'Explain').click();
    await shows(page.locator('.answer'), 'Deny', 'no-deletes');
    for (const name of ['Add rule', 'Edit no-deletes', 'Delete no-deletes'])
      assert.ok(await button(page, name).isDisabled(), name);
    await button(page, 'Presets').click();
    assert.ok(await button(dialog(page), 'Apply preset').isDisabled());
    await page.keyboard.press('Escape');
    for (const title of ['Overview', 'Activity', 'Agents', 'Registries', 'Human in the loop']) await visit(page, title);
    await page.goto(`${daemon.origin}/#/policy?org=default`);
    await shows(page.getByRole('main'), 'no-deletes');
    assert.equal(await labelled(page, 'Org').inputValue(), 'research');
  },
);
