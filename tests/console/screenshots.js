// Pictures of every page: empty, then with a day of made-up traffic in light, dark and a narrow window.
// libfaketime moves the daemon's clock, so that real calls spread over the day.

import { mkdir, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { GUARD, expand, openTest, rule, saveRules, tryCall } from './support/blocking.js';
import { button, enter, launch, newPage, rows, visit } from './support/browser.js';
import { Daemon, ORG, ROOT, run } from './support/daemon.js';
import { mcpServer } from './support/mcp-server.js';

const OUT = join(ROOT, 'target/console/screenshots');
const CLOCK = join(OUT, 'clock');
/** Agent, server, tool, arguments, and how often. */
const TRAFFIC = [
  ['coder', 'github', 'get_file_contents', {}, 26],
  ['coder', 'github', 'search_code', {}, 15],
  ['reviewer', 'github', 'get_pull_request', {}, 14],
  ['analyst', 'postgres', 'query', {}, 12],
  ['triage', 'tickets', 'list_issues', {}, 9],
  ['release', 'github', 'list_commits', {}, 6],
  ['researcher', 'browser', 'navigate', {}, 7],
  ['analyst', 'postgres', 'query', { fail: true }, 3],
  ['coder', 'github', 'delete_branch', {}, 4],
  ['researcher', 'browser', 'navigate', { url: 'https://portal.example.gov' }, 2],
  ['analyst', 'postgres', 'query', { db: 'prod-db-2' }, 1],
].flatMap((call) => Array(call.at(-1)).fill(call));
const POLICIES = [
  { name: 'no-deletes', action: 'deny', tool: 'delete_*' },
  { name: 'ask-before-merge', action: 'ask', tool: 'mcp:github:merge_*' },
  { name: 'ask-before-writes', action: 'ask', tool: 'execute', class: 'writes' },
  { name: 'analyst-queries', action: 'allow', tool: 'mcp:postgres:query', subject: 'analyst', limit: '600/min' },
  { name: 'release-tags', action: 'allow', tool: 'mcp:github:delete_tag', subject: 'release', priority: 10 },
  { name: 'no-posts', action: 'deny', tool: 'yabanin:http_post', enabled: false },
];

let seed = 7;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;

async function setMinutesAgo(minutes) {
  await writeFile(`${CLOCK}.new`, `-${minutes}m`);
  await rename(`${CLOCK}.new`, CLOCK);
}

async function fill(daemon, servers) {
  const tokens = {};
  for (const id of new Set(TRAFFIC.map(([agent]) => agent)))
    tokens[id] = (await daemon.api('POST', `${ORG}/agents`, { id })).token;
  const registered = Object.entries(servers).map(([name, { url }]) => ({ name, url, trusted: name === 'github' }));
  const hosts = [
    { name: 'no-pastes', host: '*.paste.example', action: 'deny' },
    { name: 'mirror', host: 'mirror.example:443', action: 'tunnel' },
  ];
  await daemon.api('PUT', `${ORG}/rules`, { version: 1, policies: POLICIES, servers: registered, hosts });
  const own = [
    rule('Production databases', 'prod-db-\\d+', {
      id: 'production',
      message: '{match} is off limits. Use the replica.',
    }),
    rule('Private keys', 'BEGIN [A-Z ]*PRIVATE KEY', { id: 'keys', enabled: false }),
  ];
  await saveRules(daemon, ...(await daemon.api('GET', GUARD)).rules, ...own);
  const call = ([agent, server, tool, args]) =>
    daemon.proxied(servers[server].url, tool, args, { token: tokens[agent], task: `${agent}-412` });
  for (let minutes = 1425; minutes >= 0; minutes -= 15) {
    await setMinutesAgo(minutes);
    const busy = 6 + 30 * Math.exp(-(((minutes - 380) / 300) ** 2)) + 12 * Math.exp(-(((minutes - 1250) / 160) ** 2));
    await Promise.all(
      Array.from({ length: busy * (0.6 + 0.8 * random()) }, () => call(TRAFFIC[Math.floor(random() * TRAFFIC.length)])),
    );
  }
  for (const last of [
    TRAFFIC.at(-1),
    TRAFFIC[0],
    TRAFFIC.at(-4),
    TRAFFIC.at(-9),
    ['triage', 'tickets', '<b>get</b>\u200b_issue', {}],
  ])
    await call(last);
  await daemon.api('POST', `${ORG}/agents/researcher/freeze`);
  // These wait in the queue until the daemon stops.
  call(['release', 'github', 'merge_pull_request', { repo: 'shop/checkout', number: 1874, method: 'squash' }]).catch(
    () => {},
  );
  call(['analyst', 'postgres', 'execute', { sql: "UPDATE orders SET state = 'refunded' WHERE id = 90211" }]).catch(
    () => {},
  );
}

async function tour(daemon, look, options) {
  const page = await newPage(browser, faults, options);
  const shoot = (name) => page.screenshot({ path: join(OUT, `${look}-${name}.png`) });
  const inDialog = async (opener, name) => {
    await opener.click();
    await page.getByRole('dialog').waitFor();
    await shoot(name);
    await page.keyboard.press('Escape');
  };
  await page.goto(daemon.origin);
  await shoot('sign-in');
  await page.goto(await daemon.link());
  for (const title of [
    'Overview',
    'Activity',
    'Agents',
    'Registries',
    'Human in the loop',
    'Call blocking',
    'Tool Policy',
  ]) {
    await visit(page, title);
    await page.mouse.move(0, 0);
    await shoot(title.toLowerCase().replaceAll(' ', '-'));
  }
  if (look === 'empty') return page.close();
  await enter(page, { Agent: 'release', Tool: 'delete_tag', Server: 'github' });
  await button(page, 'Explain').click();
  await page.getByText('Wins', { exact: true }).waitFor();
  await shoot('explain');
  await inDialog(button(page, 'Presets'), 'presets');
  await inDialog(button(page, 'Edit analyst-queries'), 'rule');
  await page.getByRole('link', { name: 'Host rules' }).click();
  await button(page, 'Add host rule').waitFor();
  await shoot('host-rules');
  await visit(page, 'Activity');
  await inDialog(rows(page).filter({ hasText: 'Blocked' }).first(), 'record');
  await visit(page, 'Call blocking');
  await inDialog(button(page, 'Add rule'), 'add-rule');
  await tryCall(
    await openTest(await expand(page, 'Production databases'), 'Test this rule'),
    'query',
    { db: 'prod-db-2' },
    'Blocked',
  );
  await shoot('test-rule');
  await page.close();
}

await mkdir(OUT, { recursive: true });
await setMinutesAgo(1440);
const library = (await run('find', ['/usr/lib', '-maxdepth', '3', '-name', 'libfaketimeMT.so.1'])).stdout.trim();
if (!library) throw new Error('libfaketime is missing: apt-get install libfaketime');
const env = {
  LD_PRELOAD: library,
  FAKETIME_TIMESTAMP_FILE: CLOCK,
  FAKETIME_NO_CACHE: '1',
  FAKETIME_DONT_FAKE_MONOTONIC: '1',
  FAKETIME_FORCE_MONOTONIC_FIX: '0',
};
const [browser, faults, servers] = [await launch(), [], {}];
const [fresh, used] = [await Daemon.start(), await Daemon.start({ env })];
try {
  for (const [index, name] of ['github', 'postgres', 'tickets', 'browser'].entries())
    servers[name] = await mcpServer(`127.0.0.${index + 1}`);
  await tour(fresh, 'empty');
  await fill(used, servers);
  await tour(used, 'light', { viewport: { width: 1280, height: 890 } });
  await tour(used, 'dark', { colorScheme: 'dark' });
  await tour(used, 'narrow', { viewport: { width: 390, height: 1100 } });
} finally {
  await Promise.all([
    browser.close(),
    fresh.stop(),
    used.stop(),
    ...Object.values(servers).map((server) => server.stop()),
  ]);
}
if (faults.length > 0) throw new Error(faults.join('\n'));
console.log(`The pictures are in ${OUT}`);
