import type { LogWriter } from '../journal/log-writer.js';

/** Where one session's entries lie, sealed, under opaque names. A failure is an error, never a miss. */
export interface Shelf {
  /** What it may hold, with the sizes, least recently written first. */
  readonly found: Iterable<readonly [name: string, sizeBytes: number]>;
  /** `undefined` if it is missing, torn or changed. */
  get(name: string): Promise<Buffer | undefined>;
  set(name: string, bytes: Buffer, expiresAt: number): Promise<unknown>;
  delete(name: string): Promise<unknown>;
}

/** What sealing adds to an entry. */
export const SEAL_BYTES: number = 28;

/** The default: the session's own blobs, which go with it. They are not synced: an entry may be lost. */
export async function shelfInJournal(log: LogWriter): Promise<Shelf> {
  const blobs = (await log.listBlobs()).sort((a, b) => a.updatedAtMs - b.updatedAtMs);
  return {
    found: blobs.map(({ name, sizeBytes }) => [name, sizeBytes]),
    get: (name) => log.readBlob(name),
    set: (name, bytes) =>
      log.writeBlob(name, bytes, { durable: false }).catch(async (error: unknown) => {
        // On a full disk, the part that was written is what keeps the log from recording the failure.
        await log.removeBlob(name).catch(() => {});
        throw error;
      }),
    delete: (name) => log.removeBlob(name),
  };
}
