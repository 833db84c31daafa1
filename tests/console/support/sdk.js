// The official SDKs as clients whose calls wait. tests/interop/run installs them.

import { once } from 'node:events';
import http from 'node:http';
import { join } from 'node:path';
import { ROOT, run } from './daemon.js';

const SCRIPTS = {
  mcp: `import asyncio, json, sys, mcp
async def main():
    async with mcp.Client(sys.argv[1]) as client:
        print((await client.call_tool("pay", json.loads(sys.argv[2]))).content[0].text)
asyncio.run(main())`,
  openai: `import sys, openai
answer = openai.OpenAI(base_url=sys.argv[1], api_key="dummy").chat.completions.create(model="m", messages=[])
print(answer.choices[0].message.tool_calls[0].function.arguments)`,
};

export async function sdk(daemon, name, ...args) {
  const python = join(process.env.CARGO_TARGET_DIR ?? join(ROOT, 'target'), 'interop/venv/bin/python');
  return (await run(python, ['-c', SCRIPTS[name], ...args], { env: await daemon.ctl('env') })).stdout.trim();
}

/** A model that answers with one call, whose arguments are this text. */
export async function model(name, args) {
  const message = {
    role: 'assistant',
    tool_calls: [{ id: 'c', type: 'function', function: { name, arguments: args } }],
  };
  const answer = {
    choices: [{ index: 0, message, finish_reason: 'tool_calls' }],
    usage: { prompt_tokens: 1200, completion_tokens: 34 },
  };
  const server = http.createServer((request, response) =>
    request
      .resume()
      .on('end', () =>
        response
          .writeHead(200, { 'content-type': 'application/json', connection: 'close' })
          .end(JSON.stringify(answer)),
      ),
  );
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${server.address().port}/v1`;
}
