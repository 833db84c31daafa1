// An MCP server on loopback that keeps the calls that reach it.

import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';

/** A call fails if its arguments say `fail`. While `hold` is a promise, answers wait for it. */
export async function mcpServer(address = '127.0.0.1') {
  const mock = { calls: [], bodies: [], hold: null, tools: [], headers: [] };
  const answers = {
    initialize: () => ({
      protocolVersion: '2025-06-18',
      capabilities: { tools: {} },
      serverInfo: { name: 'mock', version: '1' },
    }),
    'tools/list': () => ({ tools: mock.tools }),
    async 'tools/call'(params, body) {
      mock.calls.push({ name: params.name, arguments: params.arguments });
      mock.bodies.push(body);
      await mock.hold;
      return { content: [{ type: 'text', text: 'done' }], isError: Boolean(params.arguments?.fail) };
    },
  };
  const server = http.createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    mock.headers.push(request.headers);
    const body = await text(request);
    const { id, method, params } = JSON.parse(body);
    if (id === undefined) return response.writeHead(202).end();
    const outcome = answers[method]
      ? { result: await answers[method](params, body) }
      : { error: { code: -32601, message: 'no such method' } };
    response
      .writeHead(200, { 'content-type': 'application/json' })
      .end(JSON.stringify({ jsonrpc: '2.0', id, ...outcome }));
  });
  await once(server.listen(0, address), 'listening');
  return Object.assign(mock, {
    url: `http://${address}:${server.address().port}/mcp`,
    stop() {
      server.close();
      server.closeAllConnections();
    },
  });
}
