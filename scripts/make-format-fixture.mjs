// Stores one of everything in today's format, and in today's PostgreSQL schema, unless that version has its fixture.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { requireProgram, startPostgres } from '../__tests__/support/services.mjs';
import { createFileSessionStore, createSessionStore } from '../dist/index.js';
import { createHosts, createNodeArchiveHost, createNodeCacheHost } from '../dist/extensions/index.js';
import { createPostgresStorage } from '../dist/postgres.js';
import { scriptedModel } from '../dist/testing/index.js';

const key = { id: 'key-1', bytes: Buffer.alloc(32, 1) };
const versionIn = (path) => /_VERSION: number = (\d+)/.exec(readFileSync(path, 'utf8'))[1];

await unlessPresent(`__tests__/fixtures/formats/${versionIn('src/journal/line.ts')}`, onFiles);
await unlessPresent(`__tests__/fixtures/schemas/${versionIn('src/journal/postgres/schema.ts')}.sql`, onPostgres);

async function unlessPresent(path, make) {
  if (existsSync(path)) console.log(`${path} exists, and stays as it is.`);
  else await make(path);
}

async function onFiles(root) {
  const plain = createFileSessionStore({ dir: `${root}/plain-store`, key: 'none' });
  await plain.create({ sessionId: 'plain', title: 'Plain' });
  await plain.commit('plain', [{ role: 'user', blocks: [{ t: 'text', text: 'héllo 🙂' }] }], { rewritten: false });

  const store = createFileSessionStore({ dir: `${root}/store`, key });
  writeFileSync(`${root}/export.tar`, await fill(store, (kind) => ({ directory: `${root}/${kind}`, key })));
}

async function onPostgres(file) {
  const dumper = requireProgram('pg_dump', 'postgresql-client');
  const postgres = await startPostgres();
  try {
    const storage = createPostgresStorage({ pool: postgres.pool() });
    await fill(createSessionStore({ storage, key }), () => ({ storage, key }));
    const dump = execFileSync(dumper, ['--schema=tansr', '--inserts', '--no-owner', postgres.url], {
      encoding: 'utf8',
    });
    // Without the commands that only psql knows, and without comments.
    writeFileSync(file, dump.replaceAll(/^(?:\\.*|--.*|)\n/gm, ''));
  } finally {
    await postgres.stop();
  }
}

/** Gives the archive's export. */
async function fill(store, mediumOf) {
  const shared = { store, authorize: () => true };
  const archive = createNodeArchiveHost({ ...shared, archive: mediumOf('archive') });
  const cacheAt = (baseUrl) => createNodeCacheHost({ ...shared, baseUrl, cache: mediumOf('cache') });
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
  const exported = await buffer(await archive.exportArchive({ all: true }));

  const hosts = createHosts({ hosts: [archive, cache] });
  await (await hosts.open({ sessionId: 'erased', endUserId: 'bob' })).closeAsync();
  await hosts.erase({ endUserId: 'bob', reason: 'a request' });
  await hosts.placeHold({ endUserId: 'eve', reason: 'a case' });

  // A delete whose answer never came.
  await (await cache.open({ mode: 'fresh', sessionId: 'condemned' })).closeAsync();
  const authorization = { token: 'token', fetchImpl: async () => new Response(null, { status: 503 }) };
  await cacheAt('http://127.0.0.1')
    .delete({ sessionId: 'condemned', authorization })
    .catch((error) => console.log(error.code));
  return exported;
}
