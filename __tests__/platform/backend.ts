import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { afterEach } from '@jest/globals';

const servers = [];

afterEach(() => {
  for (const server of servers.splice(0)) server.close().closeAllConnections();
});

/** A real loopback server that records its requests. `answer(response, count)` replies to each. */
export async function backend(answer) {
  const requests = [];
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      requests.push({ method: request.method, url: request.url, headers: request.headers, body });
      answer(response, requests.length);
    });
  }).listen(0, '127.0.0.1');
  servers.push(server);
  await once(server, 'listening');
  return { server, requests, baseUrl: `http://127.0.0.1:${server.address().port}` };
}

export const json = (status, body, headers = {}) => {
  return (response) => response.writeHead(status, headers).end(JSON.stringify(body));
};
