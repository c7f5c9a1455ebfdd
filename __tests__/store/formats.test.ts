import { cpSync, createReadStream, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from '@jest/globals';
import { createFileSessionStore } from '../../src/index.js';
import { FORMAT_VERSION } from '../../src/journal/line.js';
import { temporaryDirectory } from '../support/basics.js';
import { outcomeOf, textsOf, world } from '../support/world.js';

const FORMATS = fileURLToPath(new URL('../fixtures/formats', import.meta.url));
const LIVE = ['Summary of the earlier conversation:\n\na summary', 'a prompt', 'a reply'];
const sealed = { sessionId: 'sealed', endUserId: 'ada' };

test("today's format has its fixture", () => {
  expect(readdirSync(FORMATS)).toContain(String(FORMAT_VERSION));
});

describe.each(readdirSync(FORMATS))('data in format %s', (version) => {
  function copy() {
    const root = temporaryDirectory();
    cpSync(join(FORMATS, version), root, { recursive: true });
    return root;
  }

  async function expectWhole({ store, archive }) {
    const { meta, messages } = await store.get('sealed');
    expect([meta.title, ...textsOf(messages)]).toEqual(['Sealed', ...LIVE]);
    const { records } = await archive.readArchiveRecords(sealed);
    expect(records.map((record) => textsOf(record.messages))).toEqual([['', 'a picture'], LIVE.slice(1), LIVE]);
    const artifact = await archive.readArchiveArtifact({ ...sealed, artifact: records[0].attachments[0] });
    expect(artifact.toString()).toBe('pixels');
    expect(await archive.verifyArchive(sealed)).toMatchObject({ ok: true });
  }

  test('opens in a plain store', async () => {
    const { meta, messages } = await createFileSessionStore({ dir: join(copy(), 'plain-store') }).get('plain');
    expect([meta.title, ...textsOf(messages)]).toEqual(['Plain', 'héllo 🙂']);
  });

  test('opens whole in a sealed store and both hosts, and goes on', async () => {
    const app = world({ root: copy() });
    await expectWhole(app);
    expect((await app.cache.readCacheContinuity(sealed)).provider).toMatchObject({ cachedInputTokens: 8 });

    const session = await app.open('sealed', {}, sealed);
    expect(await app.cache.entries(sealed).get('json')).toEqual({ kept: [1, 2] });
    expect(Buffer.from(await app.cache.entries(sealed).get('bytes')).toString()).toBe('kept');
    await session.run('more');
    expect((await session.closeAsync()).status).toBe('completed');
    expect((await app.archive.readArchiveRecords(sealed)).records).toHaveLength(4);
  });

  test('keeps its pending delete', async () => {
    expect(await outcomeOf(world({ root: copy() }).open('condemned'))).toBe('delete_pending');
  });

  test('imports from its export', async () => {
    const app = world();
    await app.archive.importArchive({ source: createReadStream(join(FORMATS, version, 'export.tar')), all: true });
    await expectWhole(app);
  });
});
