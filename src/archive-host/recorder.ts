import type { LogWriter } from '../journal/log-writer.js';
import { WriteBehind } from '../lifecycle/write-behind.js';
import { isPrompt, type Message } from '../model/messages.js';
import type { JoiningSession, TurnState } from '../session/host-link.js';
import { blobNameOf, takeOutArtifacts, type Artifact } from './artifacts.js';
import { LiveDigest } from './live-digest.js';
import { encodeRecord, type ArchiveRecord, type LiveMark, type StoredRecord } from './record.js';

/** A larger turn goes on in another record, and a longer queue in another append, so that memory stays flat. */
const RECORD_BYTES = 4 * 1024 * 1024;

type Heading = Pick<ArchiveRecord, 'recordKind' | 'turnState'>;

interface Unwritten extends Heading, Pick<ArchiveRecord, 'continues' | 'createdAt'> {
  readonly messages: readonly Message[];
  readonly sizeBytes: number;
  readonly live: LiveMark;
}

/** Appends an open session's turns to its archive, in the background. */
export class Recorder {
  readonly writes: WriteBehind;
  readonly #log: LogWriter;
  readonly #unwritten: Unwritten[] = [];
  #live = new LiveDigest();
  #last: Pick<ArchiveRecord, 'sequence' | 'recordDigest'> | undefined;
  #storedBlobs: Set<string> | undefined;

  private constructor(log: LogWriter, session: JoiningSession) {
    this.#log = log;
    this.writes = new WriteBehind(session.scope, {
      name: 'archive write',
      phase: 'host',
      write: () => this.#write(),
      onError: (cause) => session.report(cause),
    });
  }

  /** Checks the archive, and catches up with the history that the store has. */
  static async join(log: LogWriter, session: JoiningSession): Promise<Recorder> {
    let last: StoredRecord | undefined;
    if (log.found?.exists) {
      await log.read((reader) => reader.verify());
      last = (await log.lastRecord())?.value() as StoredRecord | undefined;
    }
    const recorder = new Recorder(log, session);
    recorder.#catchUp(session.history, last);
    return recorder;
  }

  turnEnded(history: readonly Message[], turnState: TurnState): void {
    this.#add({ recordKind: 'turn', turnState }, history.slice(this.#live.total));
  }

  rewritten(history: readonly Message[]): void {
    this.#live = new LiveDigest();
    this.#add({ recordKind: 'projection', turnState: null }, history);
  }

  #catchUp(history: readonly Message[], last: StoredRecord | undefined): void {
    if (last) {
      const { sequence, recordDigest, recordKind, continues } = last.record;
      this.#last = { sequence, recordDigest };
      for (const message of history.slice(0, last.live.total)) this.#live.add(message);
      const isHalfProjected = recordKind === 'projection' && continues;
      if (isHalfProjected || this.#live.mark().digest !== last.live.digest) return this.rewritten(history);
    }
    for (let end = this.#live.total + 1; end <= history.length; end += 1) {
      const next = history[end];
      if (next && !isPrompt(next)) continue;
      this.#add({ recordKind: 'turn', turnState: 'recovered' }, history.slice(this.#live.total, end));
    }
  }

  #add({ recordKind, turnState }: Heading, messages: readonly Message[]): void {
    const createdAt = new Date().toISOString();
    let start = 0;
    do {
      let end = start;
      let sizeBytes = 0;
      while (end < messages.length && sizeBytes < RECORD_BYTES) sizeBytes += this.#live.add(messages[end++] as Message);
      const continues = end < messages.length || undefined;
      const live = this.#live.mark();
      const part = messages.slice(start, end);
      this.#unwritten.push({ recordKind, turnState, continues, createdAt, messages: part, sizeBytes, live });
      start = end;
    } while (start < messages.length);
    void this.writes.request();
  }

  async #write(): Promise<void> {
    for (let left = this.#unwritten.length; left > 0;) {
      const records: string[] = [];
      let last = this.#last;
      for (let sizeBytes = 0; records.length < left && sizeBytes < RECORD_BYTES;) {
        const unwritten = this.#unwritten[records.length] as Unwritten;
        const { messages, artifacts } = takeOutArtifacts(unwritten.messages);
        // Before the record that names them.
        if (artifacts.length > 0) await this.#store(artifacts);
        const attachments = artifacts.map(({ sha256, mime, sizeBytes: size }) => ({ sha256, mime, sizeBytes: size }));
        const { recordKind, turnState, continues, createdAt, live } = unwritten;
        const sequence = String(Number(last?.sequence ?? 0) + 1);
        const predecessorDigest = last?.recordDigest ?? null;
        const { json, recordDigest } = encodeRecord(
          { sequence, recordKind, turnState, continues, createdAt, messages, attachments, predecessorDigest },
          live,
        );
        records.push(json);
        last = { sequence, recordDigest };
        sizeBytes += unwritten.sizeBytes;
      }
      await this.#log.append(records);
      this.#last = last;
      this.#unwritten.splice(0, records.length);
      left -= records.length;
    }
  }

  async #store(artifacts: readonly Artifact[]): Promise<void> {
    const stored = (this.#storedBlobs ??= new Set((await this.#log.listBlobs()).map(({ name }) => name)));
    for (const { sha256, bytes } of artifacts) {
      const name = blobNameOf(this.#log, sha256);
      if (!stored.has(name)) await this.#log.writeBlob(name, bytes, { durable: true });
      stored.add(name);
    }
  }
}
