import type { LogWriter } from '../journal/log-writer.js';
import type { SealingKey } from '../keys/sealing-key.js';
import { WriteBehind } from '../lifecycle/write-behind.js';
import type { PromptCache } from '../model/client.js';
import type { Answer } from '../session/answer.js';
import type { JoiningSession } from '../session/host-link.js';
import { applyChanges, salvageState, toRecords, weightOf } from './relationship-log.js';
import type { EndedRequest, RelationshipRecord, RelationshipState } from './relationship-log.js';

/** The log is compacted at this many records, and later where many entries make a compaction costly. */
const COMPACT_AT_RECORDS = 112;
const EXPIRIES_AT_ONCE = 1000;

/** Derived from the data key: stable across restarts, and new after a delete. */
export function relationshipIdOf(dataKey: SealingKey | undefined): string {
  return (dataKey as SealingKey).nameOf('relationship');
}

/** The prompt cache key of the session whose cache has this data key, unless that session is itself a fork. */
export function promptCacheKeyOf(dataKey: SealingKey | undefined): string {
  return (dataKey as SealingKey).nameOf('prompt cache');
}

/** What an open session must not lose of its cache: its requests, which entries a Keyv may hold, and when they expire. */
export class Relationship {
  readonly writes: WriteBehind;
  readonly promptCache: PromptCache;
  readonly entrySizes: Map<string, number>;
  readonly expiries: Map<string, number>;
  /** The requests that have left and not ended. */
  readonly underWay: Set<string> = new Set();
  readonly #log: LogWriter;
  readonly #unwritten: RelationshipRecord[] = [];
  readonly #session: JoiningSession;
  readonly #rejectedBy: Set<string>;
  readonly #unwrittenExpiries = new Map<string, number | null>();
  #weight: number;

  constructor(log: LogWriter, session: JoiningSession, state: RelationshipState) {
    const { rejectedBy } = state;
    this.#log = log;
    this.#session = session;
    this.#rejectedBy = rejectedBy;
    this.#weight = state.weight;
    this.expiries = state.expiries;
    this.entrySizes = state.entrySizes;
    this.writes = new WriteBehind(session.scope, {
      name: 'cache write',
      phase: 'host',
      write: () => this.#write(),
      onError: (cause) => session.report(cause),
    });
    this.promptCache = {
      key: session.promptCacheKey ?? promptCacheKeyOf(log.dataKey),
      isRejectedBy: (endpoint) => rejectedBy.has(endpoint),
      rememberRejection: (endpoint) => {
        if (!rejectedBy.has(endpoint)) void this.#add({ t: 'rejected', endpoint });
        rejectedBy.add(endpoint);
      },
    };
  }

  async requestLeaving(id: string): Promise<void> {
    this.underWay.add(id);
    const failure = await this.#add({ t: 'leaving', id });
    if (failure) throw failure.cause;
  }

  requestEnded(id: string, answer: Answer): void {
    this.underWay.delete(id);
    void this.#add(toEnded(id, answer));
  }

  /** Durable before the entry is written, so that a delete finds every entry without a scan. */
  async entryComing(name: string, sizeBytes: number): Promise<void> {
    const isKnown = this.entrySizes.get(name) === sizeBytes;
    if (!isKnown) this.#setSize(name, sizeBytes);
    await this.writes.flush();
  }

  entryGone(name: string): void {
    if (this.entrySizes.has(name)) this.#setSize(name, null);
  }

  /** It goes with the next write, so that a `set` costs no sync of its own. */
  noteExpiry(name: string, expiresAt: number): void {
    if ((this.expiries.get(name) ?? Infinity) === expiresAt) return;
    const time = expiresAt === Infinity ? null : expiresAt;
    applyChanges(this.expiries, [[name, time]]);
    this.#unwrittenExpiries.set(name, time);
    if (this.#session.scope.closed || this.#unwrittenExpiries.size >= EXPIRIES_AT_ONCE) void this.saveExpiries();
  }

  /** Never rejects: a failure stands in the receipt. */
  async saveExpiries(): Promise<void> {
    const isUnsaved = this.#unwrittenExpiries.size > 0 || this.#unwritten.some(({ t }) => t === 'expiries');
    if (isUnsaved) void this.writes.request();
    await this.writes.settled();
  }

  #setSize(name: string, sizeBytes: number | null): void {
    const sizes = [[name, sizeBytes]] as const;
    applyChanges(this.entrySizes, sizes);
    void this.#add({ t: 'entries', sizes });
  }

  #add(record: RelationshipRecord): ReturnType<WriteBehind['request']> {
    this.#unwritten.push(record);
    return this.writes.request();
  }

  async #write(): Promise<void> {
    if (this.#unwrittenExpiries.size > 0) this.#unwritten.push({ t: 'expiries', times: [...this.#unwrittenExpiries] });
    this.#unwrittenExpiries.clear();
    const records = this.#unwritten.slice();
    if (records.length > 0) await this.#log.append(records.map((record) => JSON.stringify(record)));
    this.#unwritten.splice(0, records.length);
    this.#weight += weightOf(records);
    const limit = COMPACT_AT_RECORDS + 2 * (this.entrySizes.size + this.expiries.size);
    // Between requests where there is a choice, since a request waits for this write.
    if (this.#weight >= limit * (records.at(-1)?.t === 'leaving' ? 1.5 : 1)) await this.#compact();
  }

  /** Only the requests are read back, so damage costs no more than some of those. */
  async #compact(): Promise<void> {
    const { state, isDamaged } = await this.#log.read(salvageState);
    const { entrySizes, expiries } = this;
    const compacted = toRecords({ ...state, entrySizes, expiries, rejectedBy: this.#rejectedBy });
    await this.#log.replace(compacted.map((record) => [JSON.stringify(record)]));
    this.#weight = weightOf(compacted);
    if (isDamaged)
      this.#session.warn('cache_corrupted', "The cache's log was damaged, and has lost some earlier requests.");
  }
}

function toEnded(id: string, { message, stopReason, usage, error }: Answer): EndedRequest {
  if (error || stopReason === undefined) return { t: 'ended', id, state: error ? 'failed' : 'aborted' };
  return { t: 'ended', id, state: 'completed', result: { message: message ?? null, stopReason, usage } };
}
