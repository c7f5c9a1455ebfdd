import fs from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { FileDriver } from '../../src/journal/files/file-driver.js';
import { INDEX_DIRECTORY } from '../../src/journal/files/index-files.js';
import { piecesIn } from '../../src/journal/files/frames.js';
import { SHARED_DIRECTORY } from '../../src/journal/files/shared-log.js';
import { onlySynced, readImage, writeImage } from '../faults/durable-tree.js';
import { onSimulatedDisk } from '../faults/simulated-disk.js';
import { filesBelow, temporaryDirectory, testKey } from '../support/basics.js';
import { seededRandom } from '../support/seeded.js';
import { echo, textsOf } from '../support/world.js';

const PARTS = ['store', 'archive', 'cache'];
const IDS = Array.from({ length: 10 }, (_, index) => `s${index}`);
const PROMPTS = ['one', 'two', 'three secret'];
const SAID = PROMPTS.flatMap((prompt) => [prompt, `re: ${prompt}`]);

const hostsAt = (directory, more) => createHosts({ directory, key: testKey(), authorize: () => true, ...more });
const nameOf = (sessionId) => basename(new FileDriver('.').locationOf(sessionId));
const sharedIn = (image, part) =>
  [...(image.get(part).get(SHARED_DIRECTORY)?.values() ?? [])]
    .flatMap((bytes) => [...PARTS.keys()].flatMap((member) => piecesIn(bytes, member)))
    .map(({ name }) => name);

/** Each session is its own user's, and all stay open. */
async function talk(hosts, ids) {
  const open = (sessionId) =>
    hosts.open({ mode: 'fresh', sessionId, endUserId: sessionId, session: { client: echo() } });
  const sessions = await Promise.all(ids.map(open));
  for (const prompt of PROMPTS) {
    const receipts = await Promise.all(sessions.map((session) => session.run(prompt).then(() => session.drain())));
    expect(receipts.map(({ status }) => status)).toEqual(ids.map(() => 'completed'));
  }
  return sessions;
}

test('what receipts, an erasure and a redaction have said under load is true after a power loss', async () => {
  const root = temporaryDirectory();
  let tree, lost, erased, redacted;
  const before = (_call, now) => void (tree = now);
  await onSimulatedDisk({ root, image: new Map(), random: seededRandom('under load'), before }, async () => {
    const hosts = hostsAt(root);
    const sessions = await talk(hosts, IDS);
    const shared = sharedIn(readImage(root), 'archive');
    [erased, redacted] = IDS.filter((sessionId) => shared.includes(nameOf(sessionId)));
    expect(await hosts.erase({ endUserId: erased })).toMatchObject({ complete: true, erased: [erased] });
    await sessions[IDS.indexOf(redacted)].closeAsync();
    expect(await hosts.redact({ endUserId: redacted, text: 'secret' })).toMatchObject({ complete: true });
    lost = onlySynced(tree);
    await hosts.shutdown();
  });
  const shared = PARTS.flatMap((part) => sharedIn(lost, part));
  expect(shared.length).toBeGreaterThan(0);
  for (const sessionId of [erased, redacted]) expect(shared).not.toContain(nameOf(sessionId));

  const [whole, alone] = [temporaryDirectory(), temporaryDirectory()];
  writeImage(whole, lost);
  writeImage(join(alone, 'archive'), lost.get('archive'));
  const [hosts, { archive }] = [hostsAt(whole), hostsAt(alone, { store: false, cache: false })];
  for (const sessionId of IDS.filter((id) => id !== erased && id !== redacted)) {
    expect(textsOf((await hosts.store.get(sessionId)).messages)).toEqual(SAID);
    const { records } = await archive.readArchiveRecords({ sessionId, endUserId: sessionId });
    expect(textsOf(records.flatMap(({ messages }) => messages))).toEqual(SAID);
  }
  expect(await hosts.store.get(erased)).toBeNull();
  expect(await hosts.search({ all: true, text: 'secret' })).not.toContainEqual(
    expect.objectContaining({ sessionId: redacted }),
  );
  expect(await hosts.verify({ all: true })).toMatchObject({ ok: true });
}, 120_000);

test('an erasure through the index takes a session that was moved in while the app ran, and leaves no marker', async () => {
  const [root, other] = [temporaryDirectory(), temporaryDirectory()];
  const [hosts, elsewhere] = [hostsAt(root), hostsAt(other)];
  await talk(hosts, ['bob']);
  await talk(elsewhere, ['ann']);
  await elsewhere.shutdown();
  for (const part of PARTS) fs.mkdirSync(join(root, part, INDEX_DIRECTORY));
  expect((await hosts.list({ endUserId: 'ann' })).sessions).toEqual([]);

  for (const part of PARTS) fs.renameSync(join(other, part, nameOf('ann')), join(root, part, nameOf('ann')));
  expect(await hosts.erase({ endUserId: 'ann' })).toMatchObject({ complete: true, erased: ['ann'] });
  const indexed = [...filesBelow(root).keys()].filter((path) => path.includes(INDEX_DIRECTORY));
  const markersOf = (sessionId) => indexed.filter((path) => path.endsWith(nameOf(sessionId)));
  expect([markersOf('ann').length, markersOf('bob').length]).toEqual([0, 3]);
  await hosts.shutdown();
}, 60_000);
