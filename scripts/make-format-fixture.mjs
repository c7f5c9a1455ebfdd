// Stores one of everything in today's format. Run it once for each new format version; the fixtures never change.
import { existsSync, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { createFileSessionStore } from '../dist/index.js';
import { createNodeArchiveHost, createNodeCacheHost } from '../dist/extensions/index.js';
import { scriptedModel } from '../dist/testing/index.js';

const [, version] = /FORMAT_VERSION: number = (\d+)/.exec(readFileSync('src/journal/line.ts', 'utf8'));
const root = `__tests__/fixtures/formats/${version}`;
if (existsSync(root)) throw new Error(`${root} exists, and must stay as it is.`);

const plain = createFileSessionStore({ dir: `${root}/plain-store` });
await plain.create({ sessionId: 'plain', title: 'Plain' });
await plain.commit('plain', [{ role: 'user', blocks: [{ t: 'text', text: 'héllo 🙂' }] }], { rewritten: false });

const key = { id: 'key-1', bytes: Buffer.alloc(32, 1) };
const shared = { store: createFileSessionStore({ dir: `${root}/store`, key }), authorize: () => true };
const archive = createNodeArchiveHost({ ...shared, archive: { directory: `${root}/archive`, key } });
const cacheAt = (baseUrl) => createNodeCacheHost({ ...shared, baseUrl, cache: { directory: `${root}/cache`, key } });
const cache = cacheAt();

const usage = { inputTokens: 10, outputTokens: 2, cachedInputTokens: 8 };
const client = scriptedModel(['a picture', 'a reply', { text: 'a summary', usage }]);
const settings = { client, hosts: [archive], title: 'Sealed' };
const session = await cache.open({ mode: 'fresh', sessionId: 'sealed', endUserId: 'ada', session: settings });
await session.run([{ t: 'image', mime: 'image/png', data: Buffer.from('pixels').toString('base64') }]);
await session.run('a prompt');
await session.compact();
const entries = cache.entries({ sessionId: 'sealed', endUserId: 'ada' });
await entries.set('json', { kept: [1, 2] });
await entries.set('bytes', Buffer.from('kept'));
await session.closeAsync();
await writeFile(`${root}/export.tar`, await archive.exportArchive({ all: true }));

// A delete whose answer never came.
await (await cache.open({ mode: 'fresh', sessionId: 'condemned' })).closeAsync();
const authorization = { token: 'token', fetchImpl: async () => new Response(null, { status: 503 }) };
await cacheAt('http://127.0.0.1')
  .delete({ sessionId: 'condemned', authorization })
  .catch((error) => console.log(error.code));
