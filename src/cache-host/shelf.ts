import { lazyImport } from '../input/lazy-import.js';
import { guarded } from '../journal/faults.js';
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

const loadKeyv = lazyImport(() => import('keyv'), 'keyv');

/** The default: a Keyv over the session's own blobs, which go with it. They are not synced: an entry may be lost. */
export async function shelfInJournal(log: LogWriter): Promise<Shelf> {
  const { Keyv } = await guarded('cache', loadKeyv);
  const store = {
    get: async (name: string) => {
      const value = await log.readBlob(name);
      return value && { value };
    },
    set: (name: string, { value }: { value: Buffer }) => log.writeBlob(name, value, { durable: false }),
    delete: (name: string) => log.removeBlob(name),
    clear: () => {},
  };
  const keyv = new Keyv<Buffer>({
    store,
    useKeyPrefix: false,
    throwOnErrors: true,
    serialize: undefined,
    deserialize: undefined,
  });
  const blobs = (await log.listBlobs()).sort((a, b) => a.updatedAtMs - b.updatedAtMs);
  return {
    found: blobs.map(({ name, sizeBytes }) => [name, sizeBytes]),
    get: (name) => keyv.get(name),
    set: (name, bytes) =>
      keyv.set(name, bytes).catch(async (error: unknown) => {
        // On a full disk, the part that was written is what keeps the log from recording the failure.
        await keyv.delete(name).catch(() => {});
        throw error;
      }),
    delete: (name) => keyv.delete(name),
  };
}
