import { createNodeArchiveHost, createNodeCacheHost } from '../../src/extensions/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { gate, temporaryDirectory, testKey } from './basics.js';
import { media } from './media.js';

export const HOST_KINDS = ['archive', 'cache'];

/** A sealed store and both hosts. The same `root` again is the same app after a restart. */
export function world({ root = temporaryDirectory(), wrapStore = (store) => store, archive, cache, ...options } = {}) {
  const key = testKey();
  const files = media.store(root, key);
  const shared = { store: wrapStore(files), authorize: () => true, ...options };
  const hosts = {
    archive: createNodeArchiveHost({ ...shared, archive: { ...media.place(root, 'archive'), key, ...archive } }),
    cache: createNodeCacheHost({ ...shared, cache: { ...media.place(root, 'cache'), key, ...cache } }),
  };
  const open = (sessionId, session = {}, request = {}) =>
    hosts.cache.open({
      mode: 'auto',
      sessionId,
      ...request,
      session: { client: echo(), hosts: [hosts.archive], ...session },
    });
  /** One finished turn through both hosts, closed and drained. */
  const seed = async (sessionId, request) => {
    const session = await open(sessionId, {}, request);
    await session.run(`hello ${sessionId}`);
    const receipt = await session.closeAsync();
    if (receipt.status !== 'completed') throw new Error(`Seeding ended as ${receipt.status}.`);
  };
  return { root, files, store: shared.store, ...hosts, hosts: Object.values(hosts), open, seed };
}

export const echo = () => scriptedModel((request) => `re: ${textsOf(request.messages).at(-1)}`);

export const textsOf = (messages) => messages.map(({ blocks }) => blocks.map((block) => block.text ?? '').join(''));

/** An app's own store with only the five required methods, and a `close` that nobody should call. */
export function memoryStore() {
  const records = new Map();
  return {
    commits: [],
    closed: false,
    close() {
      this.closed = true;
    },
    async create({ sessionId, title, meta }) {
      const now = new Date().toISOString();
      if (!records.has(sessionId))
        records.set(sessionId, { meta: { sessionId, createdAt: now, updatedAt: now, title, meta }, messages: [] });
      return records.get(sessionId).meta;
    },
    async get(sessionId) {
      return records.has(sessionId) ? JSON.parse(JSON.stringify(records.get(sessionId))) : null;
    },
    async list({ offset = 0, limit = Infinity } = {}) {
      return [...records.values()].map(({ meta }) => meta).slice(offset, offset + Math.min(limit, 2));
    },
    async commit(sessionId, history, { rewritten }) {
      records.get(sessionId).messages = history;
      this.commits.push({ length: history.length, rewritten });
    },
    async delete(sessionId) {
      records.delete(sessionId);
    },
  };
}

/** `store` with a hook before each commit, which a test can swap to hold or fail it. */
export function hooked(store) {
  const wrapper = {
    ...store,
    beforeCommit: () => {},
    async commit(...args) {
      await wrapper.beforeCommit();
      return store.commit(...args);
    },
  };
  return wrapper;
}

export const failWith = (code) => () => Promise.reject(Object.assign(new Error(`secret ${code}`), { code }));

/** A model that says `chunks` and then waits: for an abort, or, if it is `deaf`, only for its gate. */
export function stallingModel(chunks = [], { deaf = false } = {}) {
  const stall = gate();
  return {
    ...stall,
    async *stream(_request, { signal }) {
      for (const text of chunks) yield { t: 'text_delta', index: 0, text };
      if (!deaf) signal.addEventListener('abort', stall.open);
      await stall.pass();
      yield { t: 'message_stop', stopReason: 'end_turn' };
    },
  };
}

/** The code with which a call rejects, or `'ok'`. */
export const outcomeOf = (promise) =>
  promise.then(
    () => 'ok',
    (error) => error.code ?? error,
  );
