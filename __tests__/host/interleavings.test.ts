import { rmSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { gate } from '../support/basics.js';
import { SEED } from '../support/seeded.js';
import { echo, HOST_KINDS, hooked, outcomeOf, textsOf, world } from '../support/world.js';

const RUNS = Number(process.env.TANSR_RUNS ?? 150);

const id = fc.constantFrom('a', 'b');
const step = fc.oneof(
  { weight: 5, arbitrary: fc.tuple(fc.constant('open'), id) },
  { weight: 4, arbitrary: fc.tuple(fc.constant('send'), id) },
  { weight: 8, arbitrary: fc.tuple(fc.constantFrom('close', 'drain', 'drain', 'force', 'hang', 'unhang'), id) },
  { weight: 5, arbitrary: fc.tuple(fc.constantFrom('beginDelete', 'endDeletes'), id) },
  { weight: 1, arbitrary: fc.tuple(fc.constant('dispose'), id) },
);

/** The state table, written out again, beside a real host. `hang` gives a session work that ignores its close. */
class Model {
  /** The sessions that hold the host. */
  holders = new Map();
  /** The prompts that must be in the store; after a force, `loose` allows fewer. */
  stored = new Map();
  deletes = [];
  deleteGate = gate();
  disposed = false;
  prompts = 0;

  constructor(kind) {
    const authorize = ({ operation }) => operation !== 'delete' || this.deleteGate.pass().then(() => true);
    this.app = world({ wrapStore: hooked, authorize });
    this.host = this.app[kind];
  }

  async open(sessionId) {
    const opening = this.host.open({ mode: 'auto', sessionId, session: { client: echo() } });
    const refusal = this.disposed ? 'host_disposed' : this.deletes.length > 0 ? 'delete_in_flight' : undefined;
    expect(await outcomeOf(opening)).toBe(refusal ?? (this.holders.has(sessionId) ? 'session_busy' : 'ok'));
    if (refusal || this.holders.has(sessionId)) return;
    const session = await opening;
    const prompts = promptsOf(session.messages());
    const { sent = [], sure = 0 } = this.stored.get(sessionId) ?? {};
    expect(prompts.length).toBeGreaterThanOrEqual(sure);
    expect(prompts).toEqual(sent.slice(0, prompts.length));
    this.stored.set(sessionId, { sent: prompts, sure: prompts.length });
    this.holders.set(sessionId, { session, closed: false, hang: undefined });
  }

  send(sessionId) {
    const holder = this.holders.get(sessionId);
    if (!holder) return;
    const prompt = `prompt ${(this.prompts += 1)}`;
    if (holder.closed) return expect(() => holder.session.send(prompt)).toThrow('closed');
    holder.session.send(prompt);
    this.stored.get(sessionId).sent.push(prompt);
  }

  hang(sessionId) {
    const holder = this.holders.get(sessionId);
    if (!holder || holder.closed || holder.hang) return;
    holder.hang = gate();
    void holder.session.track(holder.hang.opened);
  }

  async unhang(sessionId) {
    const holder = this.holders.get(sessionId);
    holder?.hang?.open();
    if (holder) holder.hang = undefined;
    if (holder?.closed) await this.drain(sessionId);
  }

  async close(sessionId) {
    const holder = this.holders.get(sessionId);
    if (!holder) return;
    holder.session.close();
    holder.closed = true;
    // Its release is under way from here on; only a receipt says when it is over.
    expect(await outcomeOf(holder.hang ? this.host.dispose() : holder.session.drain())).toBe(
      holder.hang ? 'sessions_active' : 'ok',
    );
    await this.drain(sessionId);
  }

  async drain(sessionId) {
    const holder = this.holders.get(sessionId);
    if (!holder) return;
    const receipt = await holder.session.drain({ timeoutMs: holder.hang ? 0 : Infinity });
    expect(receipt).toMatchObject({ status: holder.hang ? 'timeout' : 'completed', closed: holder.closed });
    if (holder.hang) return;
    const stored = this.stored.get(sessionId);
    stored.sure = stored.sent.length;
    expect(promptsOf((await this.app.store.get(sessionId)).messages)).toEqual(stored.sent);
    if (holder.closed) this.holders.delete(sessionId);
  }

  async force(sessionId) {
    const holder = this.holders.get(sessionId);
    if (!holder) return;
    const receipt = await holder.session.closeAsync({ timeoutMs: 0, force: true });
    expect(holder.hang ? ['failed'] : ['failed', 'completed']).toContain(receipt.status);
    const stored = this.stored.get(sessionId);
    if (receipt.status === 'completed') stored.sure = stored.sent.length;
    this.holders.delete(sessionId);
    await holder.session.drain({ timeoutMs: Infinity });
    await this.app.files.flush();
  }

  async beginDelete(sessionId) {
    const deleted = outcomeOf(this.host.delete({ sessionId, history: true }));
    const refusal = this.disposed ? 'host_disposed' : this.holders.size > 0 ? 'sessions_active' : undefined;
    if (refusal) expect(await deleted).toBe(refusal);
    else this.deletes.push({ sessionId, deleted });
  }

  async endDeletes() {
    this.deleteGate.open();
    for (const { sessionId, deleted } of this.deletes.splice(0)) {
      await expect(deleted).resolves.toBe('ok');
      expect(await this.app.store.get(sessionId)).toBeNull();
      this.stored.delete(sessionId);
    }
    this.deleteGate = gate();
  }

  async dispose() {
    const refusal =
      this.deletes.length > 0 ? 'delete_in_flight' : this.holders.size > 0 ? 'sessions_active' : undefined;
    expect(await outcomeOf(this.host.dispose())).toBe(refusal ?? 'ok');
    this.disposed ||= !refusal;
  }

  /** Whatever has happened, the rule gets the host disposed, and leaves what was not deleted. */
  async finish(kind) {
    for (const sessionId of this.holders.keys()) {
      await this.unhang(sessionId);
      await this.close(sessionId);
    }
    await this.endDeletes();
    await this.dispose();
    expect(this.disposed).toBe(true);
    const listed = await world({ root: this.app.root })[kind].list();
    expect(new Set(listed.map(({ sessionId }) => sessionId))).toEqual(new Set(this.stored.keys()));
    rmSync(this.app.root, { recursive: true });
  }
}

const promptsOf = (messages) => textsOf(messages.filter(({ role }) => role === 'user'));

test(
  'any interleaving of open, send, close, drain, force, delete and dispose follows the state table',
  async () => {
    const property = fc.asyncProperty(
      fc.constantFrom(...HOST_KINDS),
      fc.array(step, { maxLength: 30, size: 'max' }),
      async (kind, steps) => {
        const model = new Model(kind);
        for (const [action, sessionId] of steps) {
          await model[action](sessionId);
          expect(model.host.sessions()).toHaveLength(model.holders.size);
        }
        await model.finish(kind);
      },
    );
    await fc.assert(property, { seed: SEED, numRuns: RUNS });
  },
  60_000 + RUNS * 200,
);
