// The OpenAPI document against what the daemon really takes and answers.

import assert from 'node:assert/strict';
import { GUARD, rule } from './support/blocking.js';
import { ORG, installed, request } from './support/daemon.js';
import { scene } from './support/scene.js';
import { becomes } from './support/wait.js';

const Ajv = installed('ajv/dist/2020');
const ANY_ORG = '/api/organizations/{id}';

scene('bodies and answers fit the OpenAPI document, on every GET route', async ({ daemon, server, call }) => {
  const headers = { authorization: `Bearer ${await daemon.adminToken('ci', 'config:write')}` };
  const { paths, components } = (await request(`${daemon.origin}/api/openapi.json`, { headers })).json;
  const ajv = new Ajv({ strict: false, validateFormats: false });
  const assertFits = (described, value, route) => {
    const fits = ajv.validate({ ...described.content['application/json'].schema, components }, value);
    assert.ok(fits, `${route}: ${ajv.errorsText()} in ${JSON.stringify(value)}`);
  };
  /** Whatever a route names is called `x`, but for a run. */
  const ask = async (method, route, body) => {
    const { requestBody, responses } = paths[route][method.toLowerCase()];
    const path = route
      .replace(ANY_ORG, ORG)
      .replace('runs/{name}', 'runs/standing-anonymous')
      .replace(/\{\w+\}/, 'x');
    const { status, json, text } = await request(daemon.origin + path, { method, headers, body });
    assert.ok(responses[status], `${route}: ${status} ${text}`);
    if (body) assertFits(requestBody, body, route);
    assertFits(responses[status], json, route);
  };

  const guard = { enabled: true, rules: [rule('x', 'vault', { surfaces: ['mcp'] })] };
  await ask('PUT', GUARD, guard);
  await ask('POST', `${GUARD}/test`, { config: guard, toolName: 'vault', arguments: {} });
  await ask('POST', `${ANY_ORG}/tool-policies`, { name: 'x', tool: 'pay', action: 'ask', class: 'open-world' });
  await ask('POST', `${ANY_ORG}/explain`, { tool: 'pay' });
  await ask('POST', `${ANY_ORG}/host-rules`, { name: 'x', host: 'x.example', action: 'tunnel' });
  await ask('POST', `${ANY_ORG}/servers`, { name: 'x', url: server.url, pinned: true });
  await ask('POST', `${ANY_ORG}/peers`, { name: 'x', url: `${server.url}/a2a` });
  await ask('POST', `${ANY_ORG}/tools`, { name: 'x', kind: 'shell', field: 'command' });
  await ask('POST', `${ANY_ORG}/budgets`, { name: 'x', tokens: '2M/day' });
  await ask('POST', `${ANY_ORG}/secrets`, {
    name: 'x',
    hosts: ['x.example'],
    env: ['X'],
    value: 'a-value-of-some-length',
  });
  await Promise.all([call('read'), call('vault')]);
  // It waits until the daemon stops.
  call('pay').catch(() => {});
  await becomes(async () => (await daemon.api('GET', `${ORG}/approvals`)).length, 1);
  await ask('POST', `${ANY_ORG}/agents`, { id: 'x' });
  await ask('POST', '/api/admin-tokens', { name: 'x', permission: 'config:read' });
  for (const route of Object.keys(paths).filter((route) => paths[route].get)) await ask('GET', route);
});
