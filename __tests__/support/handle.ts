import { setTimeout } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { temporaryDirectory, testKey } from './basics.js';
import { media } from './media.js';
import { echo, memoryStore } from './world.js';

export const STORES = ['our store', 'a five-method store'];

/** An app on `createHosts`. `restart(options)` gives the same app anew, with other options if need be. */
export function appOn(storeKind = STORES[0], options = {}) {
  const root = temporaryDirectory();
  const own = storeKind === STORES[1] ? datedStore() : undefined;
  const restart = ({ key = testKey(), wrapStore = (store) => store, archive, cache, ...rest } = options) => {
    const placed = (kind, given) => given !== false && { ...media.place(root, kind), key, ...given };
    const hosts = createHosts({
      authorize: () => true,
      store: wrapStore(own ?? media.store(root, key)),
      archive: placed('archive', archive),
      cache: placed('cache', cache),
      ...rest,
    });
    const open = (sessionId, endUserId, session = {}) =>
      hosts.open({ sessionId, endUserId, session: { client: echo(), ...session } });
    /** One finished turn, closed and drained. */
    const seed = async (sessionId, endUserId, prompt = `hello ${sessionId}`) => {
      const session = await open(sessionId, endUserId);
      await session.run(prompt);
      expect((await session.closeAsync()).status).toBe('completed');
    };
    return { root, hosts, open, seed, restart, stored: () => storedIn(root, own) };
  };
  return restart();
}

/** What each part really has, by its driver and not by what a call reports. Sorted ids, or `?` for a lost one. */
async function storedIn(root, own) {
  const idsIn = async (kind) =>
    (await media.driver(root, kind).list()).map(
      ({ header, intent }) => /"sessionId":"(.*?)"/.exec(header || intent)?.[1] ?? '?',
    );
  const store = own ? [...own.ids] : await idsIn('store');
  const [archive, cache] = [await idsIn('archive'), await idsIn('cache')];
  return Object.fromEntries(
    Object.entries({ store, archive, cache }).map(([kind, ids]) => [kind, ids.sort((a, b) => a.localeCompare(b))]),
  );
}

export const everywhere = (...ids) => ({ store: ids, archive: ids, cache: ids });

/** A moment that is after all that has happened, and before all that will. */
export async function moment() {
  await setTimeout(3);
  const now = Date.now();
  await setTimeout(3);
  return now;
}

/** `memoryStore`, which also moves `updatedAt` as a database would. */
function datedStore() {
  const inner = memoryStore();
  const times = new Map();
  const dated = (meta) => ({ ...meta, updatedAt: times.get(meta.sessionId) ?? meta.updatedAt });
  const ids = new Set();
  return {
    ids,
    create: (record) => (ids.add(record.sessionId), inner.create(record)),
    get: (id) => inner.get(id).then((record) => record && { ...record, meta: dated(record.meta) }),
    list: (page) => inner.list(page).then((list) => list.map(dated)),
    commit: (id, ...rest) => (times.set(id, new Date().toISOString()), inner.commit(id, ...rest)),
    delete: (id) => (ids.delete(id), times.delete(id), inner.delete(id)),
  };
}
