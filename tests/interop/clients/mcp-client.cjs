// Lists tools and makes calls in one session, on either major version of the official SDK.
// Arguments: the version, then as JSON a URL or a command, and a list of [tool, arguments].
const [major, server, calls] = process.argv.slice(2).map((argument) => JSON.parse(argument));

const modules =
  major === 1
    ? ["index", "sse", "stdio", "streamableHttp"].map((name) => `sdk/client/${name}.js`)
    : ["client", "client/stdio"];
const sdk = Object.assign({}, ...modules.map((name) => require(`@modelcontextprotocol/${name}`)));

function transport() {
  if (Array.isArray(server)) {
    return new sdk.StdioClientTransport({ command: server[0], args: server.slice(1), env: process.env });
  }
  const Transport = server.endsWith("/sse") ? sdk.SSEClientTransport : sdk.StreamableHTTPClientTransport;
  return new Transport(new URL(server));
}

async function main() {
  const client = new sdk.Client({ name: "interop", version: "1" }, { versionNegotiation: { mode: "auto" } });
  await client.connect(transport());
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const results = [];
  for (const [name, args] of calls) {
    results.push(await client.callTool({ name, arguments: args }));
  }
  await client.close();
  process.stdout.write(JSON.stringify({ tools, results }), () => process.exit());
}

main();
