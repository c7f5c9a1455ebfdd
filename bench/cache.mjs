import { randomBytes } from 'node:crypto';
import cacache from 'cacache';
import { Keyv } from 'keyv';
import { createNodeCacheHost } from '../dist/extensions/index.js';
import { completed, key as appKey, ours } from './contenders.mjs';
import { costs, faster, inTurn, mean, newDirectory, textOf, timeEach, timeMs } from './measure.mjs';

export default async function () {
  return [
    faster('Cache memory hit', "Keyv's memory store", await memoryHits(), 5, 'gets/s'),
    ...(await writeAndRead('2 KiB', 2048, 500, 2)),
    ...(await writeAndRead('1 MiB', 2 ** 20, 30, undefined)),
    await setsOnFullCache(),
  ];
}

/** All at once, in a cache that has room for just that many. */
export async function setsOnFullCache(rounds = 3) {
  const count = 20_000;
  const setsMs = (isFull) => async () => {
    const app = ours();
    const medium = { directory: newDirectory(), key: appKey, maxBytes: count * 4096 };
    const host = createNodeCacheHost({ store: app.store, cache: medium });
    const session = await host.open({ mode: 'fresh' });
    const entries = host.entries({ sessionId: session.sessionId });
    const value = randomBytes(4000);
    const setAll = (prefix) =>
      Promise.all(Array.from({ length: count }, (_, index) => entries.set(`${prefix} ${index}`, value)));
    if (isFull) await setAll('earlier');
    const elapsedMs = await timeMs(() => setAll('key'));
    if (await entries.get('earlier 0')) throw new Error('The cache was not full.');
    await completed(session.closeAsync());
    return elapsedMs;
  };
  return costs('20,000 sets on a full cache', 'An empty cache', await inTurn(rounds, setsMs(true), setsMs(false)), 2);
}

async function memoryHits() {
  const app = ours();
  const { session, end } = await app.start();
  const keys = Array.from({ length: 1000 }, (_, index) => `key ${index}`);
  const caches = [app.cache.entries({ sessionId: session.sessionId }), new Keyv()];
  for (const cache of caches) for (const key of keys) await cache.set(key, { title: textOf(64), score: 1 });
  const getsPerSecond = (cache) => async () => {
    const elapsedMs = await timeMs(async () => {
      for (let index = 0; index < 200_000; index += 1)
        if (!(await cache.get(keys[index % 1000]))) throw new Error('A miss.');
    });
    return 200_000_000 / elapsedMs;
  };
  const rates = await inTurn(5, ...caches.map(getsPerSecond));
  await end();
  return rates;
}

/** Cold means not in our memory tier. Both read from the page cache, and neither syncs an entry. */
async function writeAndRead(label, sizeBytes, count, atLeast) {
  const app = ours();
  const value = randomBytes(sizeBytes);
  const each = async (work) => mean(await timeEach(count, (index) => work(`key ${index}`))) * 1000;
  const found = (bytes) => {
    if (bytes?.length !== sizeBytes) throw new Error('A miss.');
  };
  let sessionId, directory;

  const write = async () => {
    const { session, end } = await app.start();
    ({ sessionId } = session);
    const entries = app.cache.entries({ sessionId });
    return each((key) => entries.set(key, value)).finally(end);
  };
  const read = async () => {
    const session = await app.cache.open({ mode: 'resume', sessionId });
    const entries = app.cache.entries({ sessionId });
    return each((key) => entries.get(key).then(found)).finally(() => session.closeAsync());
  };
  const peerWrite = () => {
    directory = newDirectory();
    // Its store is addressed by content, so equal values would be written once.
    return each((key) => cacache.put(directory, key, value.fill(randomBytes(8), 0, 8)));
  };
  const peerRead = () => each((key) => cacache.get(directory, key).then(({ data }) => found(data)));

  const [writeUs, peerWriteUs, readUs, peerReadUs] = await inTurn(5, write, peerWrite, read, peerRead);
  return [
    faster(`Cache write, ${label}`, 'cacache', [writeUs, peerWriteUs], atLeast, 'µs'),
    faster(`Cache cold read, ${label}`, 'cacache', [readUs, peerReadUs], atLeast, 'µs'),
  ];
}
