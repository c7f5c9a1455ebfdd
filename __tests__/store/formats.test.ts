import { cpSync, createReadStream, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from '@jest/globals';
import { createFileSessionStore } from '../../src/index.js';
import { FORMAT_VERSION } from '../../src/journal/line.js';
import { temporaryDirectory } from '../support/basics.js';
import { expectWhole, testStoredSample } from '../support/stored-sample.js';
import { textsOf, world } from '../support/world.js';

const FORMATS = fileURLToPath(new URL('../fixtures/formats', import.meta.url));

test("today's format has its fixture", () => {
  expect(readdirSync(FORMATS)).toContain(String(FORMAT_VERSION));
});

describe.each(readdirSync(FORMATS))('data in format %s', (version) => {
  function copy() {
    const root = temporaryDirectory();
    cpSync(join(FORMATS, version), root, { recursive: true });
    return root;
  }

  test('opens in a plain store', async () => {
    const { meta, messages } = await createFileSessionStore({ dir: join(copy(), 'plain-store') }).get('plain');
    expect([meta.title, ...textsOf(messages)]).toEqual(['Plain', 'héllo 🙂']);
  });

  testStoredSample(Number(version), () => world({ root: copy() }));

  test('imports from its export', async () => {
    const app = world();
    await app.archive.importArchive({ source: createReadStream(join(FORMATS, version, 'export.tar')), all: true });
    await expectWhole(app);
  });
});
