import { randomUUID } from 'node:crypto';
import { frozenJson } from '../input/json.js';
import { abortSignal, boolean, checkOptions, duration, identifier, integer, invalidOption } from '../input/options.js';
import { record, text } from '../input/options.js';
import type { Latest } from '../journal/driver.js';
import { leaseLost, sessionBusy, sessionNotFound, untilDamage } from '../journal/faults.js';
import { requireHeader, type Header, type JournalEntry } from '../journal/header.js';
import type { Journal } from '../journal/journal.js';
import { latestFirst } from '../journal/latest-first.js';
import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter } from '../journal/log-writer.js';
import { thisProcess } from '../journal/presence.js';
import { rotateKey, type KeyRotation } from '../journal/rotate-key.js';
import { Budget } from '../lifecycle/budget.js';
import { Serial } from '../lifecycle/serial.js';
import type { Message } from '../model/messages.js';
import { BUILT_IN, type BuiltIn } from './built-in.js';
import { countMessages, createHistory, readHistory, readHistoryPage, writeHistory } from './history-log.js';
import { isHeld, legalHold, readHolds } from './legal-holds.js';
import { isMergeDue, mergeRecords } from './merge-records.js';
import { ANONYMOUS, attributesOf, decideOwner } from './ownership.js';
import { RecentHistories } from './recent-histories.js';
import type { CommitOptions, SessionMeta, SessionRecord, SessionStore } from './session-store.js';

/** A store on the journal. Each write is durable when it resolves; once its sessions are closed it needs no closing. */
export interface JournalStore extends Required<Omit<SessionStore, 'settle'>> {
  /** Brings every session under the first key of the list. */
  rotateKey(): Promise<KeyRotation>;
}

type Details = Pick<SessionMeta, 'title' | 'meta'>;

const pageRules = { offset: integer(0), limit: integer(0) };
const commitRules = { rewritten: boolean, reason: text, signal: abortSignal };

/** The methods are plain properties, so that an app can spread the store into a wrapper of its own. */
export function storeOn(journal: Journal, isPlainByDefault: boolean): JournalStore {
  const writes = new Serial<string>();
  const recent = new RecentHistories(journal);
  const deletable = new WeakSet<LogWriter>();
  const ownCommits = new WeakMap<LogWriter, (options: Partial<CommitOptions>) => boolean>();

  /** A read waits for the writes that were submitted before it, awaited or not. */
  const afterWrites = async (sessionId: string): Promise<void> => {
    identifier(sessionId, 'sessionId');
    if (!writes.idle) await writes.run(sessionId, async () => {});
  };

  const getMeta = async (sessionId: string): Promise<SessionMeta | null> => {
    const entry = await journal.stat(sessionId);
    if (!entry?.exists) return null;
    const header = requireHeader('store', sessionId, entry.header, entry.location);
    return toMeta(header, entry.updatedAtMs, await journal.detailsOf(header));
  };

  /** A write to a session that is not there must not create the medium, nor even a directory. */
  const change = (sessionId: string, write: (log: LogWriter) => Promise<void>): Promise<void> =>
    writes.run(sessionId, async () => {
      if (!journal.held(sessionId) && !(await journal.stat(sessionId))) throw sessionNotFound();
      await journal.write(sessionId, (log) => (log.exists ? write(log) : Promise.reject(sessionNotFound())));
    });

  const changeDetails = (sessionId: string, update: (details: Details) => Details): Promise<void> =>
    change(sessionId, (log) => {
      const details = update(log.details as Details);
      return log.setDetails(details, attributesOf(details));
    });

  /** An empty session may go even so: a failed open takes its own back. */
  const refuseIfHeld = async (log: LogWriter): Promise<void> => {
    const holds = await readHolds([journal]);
    if (holds.length === 0 || !log.exists) return;
    const details = await untilDamage(async () => log.details as Details);
    const owners = details ? [decideOwner(details, [], ANONYMOUS)] : [];
    if (isHeld(holds, log.sessionId, owners) && (await untilDamage(() => log.read(countMessages))) !== 0)
      throw legalHold();
  };

  const methods: JournalStore = {
    async create(options = {}) {
      checkOptions('create', options, { sessionId: identifier, title: text, meta: record });
      const { sessionId = randomUUID(), title, meta } = options;
      const details = frozenJson({ title, meta }, 'create.meta', { envelopeDepth: 1 }).value;
      return writes.run(sessionId, async () => {
        const existing = await getMeta(sessionId);
        if (existing) return existing;
        await journal.write(sessionId, async (log) => {
          if (!log.exists) await createHistory(log, { details, attributes: attributesOf(details) });
        });
        return (await getMeta(sessionId)) ?? Promise.reject(sessionNotFound());
      });
    },

    async get(sessionId) {
      await afterWrites(sessionId);
      return (await journal.read(sessionId, async (log) => toRecord(log, await readHistory(log)))) ?? null;
    },

    getMeta: (sessionId) => afterWrites(sessionId).then(() => getMeta(sessionId)),

    async getHistoryPage(sessionId, options = {}) {
      checkOptions('getHistoryPage', options, pageRules);
      await afterWrites(sessionId);
      const { offset = 0, limit = Infinity } = options;
      return (await journal.read(sessionId, (log) => readHistoryPage(log, offset, limit))) ?? null;
    },

    async list(options = {}) {
      checkOptions('list', options, pageRules);
      const { offset = 0, limit = Infinity } = options;
      await writes.settled();
      const entries: JournalEntry[] = [];
      const read = (count: number): Promise<Latest<JournalEntry>> => journal.listLatest(count);
      for await (const batch of latestFirst(offset + limit + 1, read, (entry) => entry.updatedAtMs)) {
        for (const entry of batch) if (entry.exists) entries.push(entry);
        if (entries.length >= offset + limit) break;
      }
      entries.sort((a, b) => b.updatedAtMs - a.updatedAtMs || (a.sessionId < b.sessionId ? -1 : 1));
      const page: SessionMeta[] = [];
      for (const { sessionId, header, updatedAtMs } of entries.slice(offset, offset + limit)) {
        // One unreadable header hides neither its session nor the others; `get` reports it.
        const known = header ?? { sessionId, createdAt: new Date(updatedAtMs).toISOString() };
        page.push(toMeta(known, updatedAtMs, header && (await journal.readableDetailsOf(header))));
      }
      return page;
    },

    async commit(sessionId, history, options: Partial<CommitOptions> = {}) {
      identifier(sessionId, 'sessionId');
      if (!Array.isArray(history)) throw invalidOption('commit.history', 'must be an array of messages');
      checkOptions('commit', options, commitRules);
      const snapshot = history.slice();
      const held = journal.held(sessionId);
      const isOwn = held && ownCommits.get(held)?.(options);
      if (isOwn === false) throw sessionBusy(thisProcess());
      await change(sessionId, async (log) => {
        if (options.rewritten && !isOwn) await refuseIfHeld(log);
        if (options.signal?.aborted) throw leaseLost();
        await recent.committing(log, isOwn ? snapshot : undefined, async () => {
          const kept = await writeHistory(log, snapshot, options.rewritten ?? false);
          // The commit is durable, whatever becomes of this.
          if (kept > 0 && isMergeDue(kept, snapshot.length)) await mergeRecords(log, options.signal).catch(() => {});
        });
      });
    },

    async update(sessionId, changes) {
      identifier(sessionId, 'sessionId');
      checkOptions('update', changes, { title: text, meta: record });
      const { title, meta } = frozenJson({ ...changes }, 'update.meta', { envelopeDepth: 1 }).value;
      if (title === undefined && !meta) throw invalidOption('update', 'needs a title or meta');
      await changeDetails(sessionId, (stored) => ({
        title: title ?? stored.title,
        // Whose the session is does not change.
        meta: meta ? { ...meta, tansr: stored.meta?.tansr } : stored.meta,
      }));
    },

    async delete(sessionId) {
      identifier(sessionId, 'sessionId');
      await writes.run(sessionId, async () => {
        const held = journal.held(sessionId);
        if (held && !deletable.has(held)) throw sessionBusy(thisProcess());
        if (!(await journal.medium.openToRead()).document && !(await journal.stat(sessionId))) return;
        await journal.write(sessionId, (log) => refuseIfHeld(log).then(() => log.remove()));
      });
    },

    async flush(options) {
      checkOptions('flush', options, { timeoutMs: duration, signal: abortSignal });
      return writes.idle || (await new Budget(options).wait(writes.settled())) === 'settled';
    },

    async lease(sessionId) {
      identifier(sessionId, 'sessionId');
      const log = await writes.run(sessionId, () => journal.lease(sessionId));
      return {
        release() {
          recent.leave(log);
          return log.release();
        },
        permitDelete: () => void deletable.add(log),
        restrictCommits: (isOwn) => void ownCommits.set(log, isOwn),
        tornBytes: await log.tornBytes(),
      };
    },

    rotateKey: () => rotateKey(journal),
  };
  const builtIn: BuiltIn = {
    journal,
    isPlainByDefault,
    methods,
    async getFrozen(sessionId, isResume = false) {
      await afterWrites(sessionId);
      return (await recent.read(sessionId, isResume, toRecord)) ?? null;
    },
    changeMeta: (sessionId, update) =>
      changeDetails(sessionId, (stored) => ({ ...stored, meta: update(stored.meta ?? {}) })),
  };
  return Object.assign({ [BUILT_IN]: builtIn }, methods);
}

function toRecord(log: LogReader, messages: Message[]): SessionRecord {
  return { meta: toMeta(log.header, log.updatedAtMs, log.details), messages };
}

function toMeta(header: Pick<Header, 'sessionId' | 'createdAt'>, updatedAtMs: number, details: unknown): SessionMeta {
  const { sessionId, createdAt } = header;
  const updatedAt = new Date(Math.round(updatedAtMs)).toISOString();
  return { sessionId, createdAt, updatedAt, ...(details as Details) };
}
