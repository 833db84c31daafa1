// Prints the status of a GET through the proxy. The tunnel is made by hand, which every version of Node can do.
const [proxy, target] = [new URL(process.env.HTTPS_PROXY), new URL(process.argv[1])];
const login = Buffer.from(decodeURIComponent(`${proxy.username}:${proxy.password}`)).toString("base64");
const headers = proxy.password ? { "proxy-authorization": `Basic ${login}` } : {};
const via = { host: proxy.hostname.replace(/[[\]]/g, ""), port: proxy.port || 80, agent: false };
const finish = (text) => process.stdout.write(`${text}\n`, () => process.exit());
process.on("uncaughtException", (error) => finish(error.message));

const [major, minor] = process.versions.node.split(".").map(Number);
if (major < 24 && !(major === 22 && minor >= 21)) console.log("fetch goes direct");

const tunnel = require("http").request({ ...via, method: "CONNECT", path: target.host, headers });
tunnel.end().on("connect", ({ statusCode }, socket) => {
  if (statusCode !== 200) return finish(`the proxy answered ${statusCode}`);
  const createConnection = () => require("tls").connect({ socket, servername: target.hostname });
  require("https").get(target, { createConnection }, (answer) => finish(`status ${answer.statusCode}`));
});
