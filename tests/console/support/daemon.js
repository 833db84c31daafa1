// A real toolgated in a temporary folder, and plain HTTP to it.

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import http from 'node:http';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { eventually } from './wait.js';

export const ROOT = fileURLToPath(new URL('../../../', import.meta.url));
export const installed = createRequire(join(ROOT, 'target/console/'));
export const binary = (name) => join(process.env.TOOLGATE_BIN ?? join(ROOT, 'target/debug'), name);
export const run = promisify(execFile);
export const ORG = '/api/organizations/default';

/** `options` are those of `http.request`; `body` is a value, or JSON text. */
export async function request(url, { body, headers, ...options } = {}) {
  const sent = http.request(url, {
    agent: false,
    headers: { ...(body && { 'content-type': 'application/json' }), ...headers },
    ...options,
  });
  sent.end(typeof body === 'string' ? body : JSON.stringify(body));
  const [response] = await once(sent, 'response');
  const content = await text(response);
  const type = response.headers['content-type'] ?? '';
  // A call that waits long for approval gets its answer as an event.
  const message = type.includes('event-stream')
    ? content.match(/^data: ?(.+)$/m)?.[1]
    : type.includes('json') && content;
  const json = message ? JSON.parse(message) : undefined;
  return { status: response.statusCode, headers: response.headers, text: content, json };
}

export class Daemon {
  static async start({ config = '', env } = {}) {
    const daemon = Object.assign(new Daemon(), { env, dir: await mkdtemp(join(tmpdir(), 'toolgate-')) });
    daemon.socket = join(daemon.dir, 'control.sock');
    daemon.configFile = join(daemon.dir, 'config.toml');
    const lines = [
      `state_dir = "${daemon.dir}/state"`,
      `control.socket = "${daemon.socket}"`,
      ...['proxy', 'console', 'metrics'].map((name) => `${name}.listen = "127.0.0.1:0"`),
      ...['egress', 'dial_out'].map((name) => `${name}.allow_reserved = ["127.0.0.0/8"]`),
      config,
    ];
    await writeFile(daemon.configFile, lines.join('\n'));
    await daemon.launch();
    return daemon;
  }

  async launch() {
    // With SIGXFSZ ignored, a file size limit makes writes fail as a full disk would.
    const command = ['-c', 'trap "" XFSZ; exec "$@"', 'sh', binary('toolgated'), '--config', this.configFile];
    this.process = spawn('/bin/sh', command, { env: { ...this.env }, stdio: ['ignore', 'ignore', 'pipe'] });
    this.exited = once(this.process, 'exit');
    const log = text(this.process.stderr);
    const ready = eventually(() => this.process.exitCode === null && this.api('GET', '/api/status'));
    this.status = (await ready.catch(() => this.kill())) || assert.fail(`toolgated did not start: ${await log}`);
    this.origin = `http://${this.status.console}`;
  }

  async kill() {
    this.process.kill('SIGKILL');
    await this.exited;
  }

  async stop() {
    await this.kill();
    await rm(this.dir, { recursive: true });
  }

  /** An admin route on the control socket, which must succeed. */
  async api(method, path, body) {
    const answer = await request(`http://localhost${path}`, { socketPath: this.socket, method, body });
    assert.ok(answer.status < 300, `${method} ${path}: ${answer.status} ${answer.text}`);
    return answer.json;
  }

  async ctl(...args) {
    return JSON.parse((await run(binary('toolgatectl'), ['--socket', this.socket, '--json', ...args])).stdout);
  }

  async adminToken(name, permission, scope) {
    return (await this.api('POST', '/api/admin-tokens', { name, permission, scope })).token;
  }

  /** A login link with the rights of an admin token, or with all rights. */
  async link(token) {
    if (!token) return (await this.ctl('console')).url;
    const headers = { authorization: `Bearer ${token}` };
    return (await request(`${this.origin}/api/console/login-link`, { method: 'POST', headers })).json.url;
  }

  /** An MCP `tools/call` through the proxy. `args` is a value, or JSON text. */
  proxied(url, tool, args = {}, { token, task, signal } = {}) {
    const params = `{"name":${JSON.stringify(tool)},"arguments":${typeof args === 'string' ? args : JSON.stringify(args)}}`;
    const headers = {
      host: new URL(url).host,
      accept: 'application/json, text/event-stream',
      ...(token && { 'proxy-authorization': `Basic ${btoa(`agent:${token}`)}` }),
      ...(task && { 'x-yabanin-task': task }),
    };
    const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`;
    return request(`http://${this.status.proxy}`, { method: 'POST', path: url, headers, body, signal });
  }

  invoke(server, tool, params = {}) {
    return request(`http://${this.status.proxy}/api/mcp/invoke`, { method: 'POST', body: { server, tool, params } });
  }
}
