// Passes bytes between two ports, and prints a line as a write of an author goes by: node relay.js FROM TO
const net = require('net');

const [from, to] = process.argv.slice(2).map(Number);

net.createServer({ noDelay: true }, (client) => {
  const server = net.connect({ port: to, host: '127.0.0.1', noDelay: true });
  client.on('data', (bytes) => bytes.includes('"GUIDAuthor":') && console.log('write'));
  for (const [one, other] of [[client, server], [server, client]]) one.on('error', () => other.destroy()).pipe(other);
}).listen(from, '127.0.0.1');
