// server-everything listens on every interface. This moves it to a free loopback port, and prints the base URL.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
console.log = console.error;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => process.stdout.write(`http://localhost:${this.address().port}\n`));
};
