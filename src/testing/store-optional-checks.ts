import assert from 'node:assert/strict';
import type { SessionStore } from '../store/session-store.js';
import { assertHistory, assertListed, assertSame, conversation, seed } from './store-assertions.js';
import type { StoreCheck } from './store-required-checks.js';

export type OptionalStoreMethod = 'flush' | 'getHistoryPage' | 'getMeta' | 'update' | 'lease';

type Checks = Readonly<Record<string, StoreCheck<Required<SessionStore>>>>;

export const OPTIONAL_CHECKS: Readonly<Record<OptionalStoreMethod, Checks>> = {
  flush: {
    async 'flush is true once earlier commits are kept'(store, reopen) {
      await seed(store, 's', conversation(2));
      assert.equal(await store.flush({ timeoutMs: 30_000 }), true);
      await assertHistory(await reopen(), 's', conversation(2));
    },
  },

  getHistoryPage: {
    async 'getHistoryPage gives each slice of the history, and its length'(store) {
      assert.equal(await store.getHistoryPage('s', { offset: 0, limit: 1 }), null);
      await store.create({ sessionId: 's' });
      for (const count of [1, 4, 4, 6]) await store.commit('s', conversation(count), { rewritten: false });
      for (let offset = 0; offset <= 7; offset += 1) {
        for (const limit of [1, 3, 10]) {
          const page = await store.getHistoryPage('s', { offset, limit });
          assertSame([page?.messages, page?.total], [conversation(6).slice(offset, offset + limit), 6]);
        }
      }
    },
  },

  getMeta: {
    async 'getMeta gives what get does, without the history'(store) {
      assert.equal(await store.getMeta('s'), null);
      await store.create({ sessionId: 's', title: 'Title', meta: { a: 1 } });
      assertSame(await store.getMeta('s'), (await store.get('s'))?.meta);
    },
  },

  update: {
    async 'update changes the title alone, and creates nothing'(store) {
      await assert.rejects(async () => store.update('unknown', { title: 'New' }));
      await store.create({ sessionId: 's', title: 'Old', meta: { a: 1 } });
      await store.commit('s', conversation(2), { rewritten: false });
      await store.update('s', { title: 'New' });
      const record = await store.get('s');
      assertSame([record?.meta.title, record?.meta.meta, record?.messages], ['New', { a: 1 }, conversation(2)]);
      await assertListed(store, ['s']);
    },
  },

  lease: {
    async 'a lease excludes a second one until it is released, and no reader or other session'(store, reopen) {
      const other = (await reopen()) as Required<SessionStore>;
      const lease = await store.lease('s');
      try {
        await seed(store, 's', conversation(2));
        await store.flush?.();
        for (const rival of [store, other])
          await assert.rejects(async () => rival.lease('s'), { code: 'session_busy' });
        await assertHistory(other, 's', conversation(2));
        await (await other.lease('s2')).release();
      } finally {
        await lease.release();
      }
      await (await other.lease('s')).release();
    },

    async 'of many who ask for a lease at once, one gets it, and it creates no session'(store, reopen) {
      const stores = [store, (await reopen()) as Required<SessionStore>];
      const results = await Promise.allSettled([...stores, ...stores].map(async (rival) => rival.lease('s')));
      const leases = results.filter((result) => result.status === 'fulfilled');
      for (const { value } of leases) await value.release();
      assert.equal(leases.length, 1);
      await assertListed(store, []);
    },

    async "a lease's holder can delete the session"(store) {
      await seed(store, 's', conversation(2));
      const lease = await store.lease('s');
      try {
        lease.permitDelete?.();
        await store.delete('s');
      } finally {
        await lease.release();
      }
      assert.equal(await store.get('s'), null);
    },
  },
};
