// Puts a server some milliseconds away, half of them in each direction.
// Usage: node delay.js PORT TARGET_PORT MILLISECONDS
const net = require('net');

const [port, target, milliseconds] = process.argv.slice(2).map(Number);

function relay(from, to) {
  from.setNoDelay();
  from.on('data', (chunk) => setTimeout(() => to.write(chunk), milliseconds / 2));
  from.on('close', () => setTimeout(() => to.end(), milliseconds / 2));
  from.on('error', () => to.destroy());
}

net.createServer((client) => {
  const server = net.connect(target, '127.0.0.1');
  relay(client, server);
  relay(server, client);
}).listen(port, '127.0.0.1');
