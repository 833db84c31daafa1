// Gives each test its own daemon, MCP server and browser profile.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { launch, newPage, visit } from './browser.js';
import { Daemon } from './daemon.js';
import { mcpServer } from './mcp-server.js';

const browser = await launch();
after(() => browser.close());

/** A script error or a CSP violation fails the test. */
export function scene(title, body, config) {
  test(title, { timeout: 120_000 }, async (t) => {
    const faults = [];
    const [daemon, server] = [await Daemon.start({ config }), await mcpServer()];
    t.after(() => Promise.all([...browser.contexts().map((context) => context.close()), daemon.stop(), server.stop()]));
    const blank = (options) => newPage(browser, faults, options);
    /** Signs in, with an admin token's rights if one is given, and goes to a page. */
    const open = async (pageTitle, { token, ...options } = {}) => {
      const page = await blank(options);
      await page.goto(await daemon.link(token));
      await visit(page, pageTitle);
      return page;
    };
    /** The result of a real call through the proxy. */
    const call = async (...details) => (await daemon.proxied(server.url, ...details)).json.result;
    await body({ daemon, server, blank, open, call });
    assert.deepEqual(faults, []);
  });
}
