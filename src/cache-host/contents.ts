import { decodeEntry } from './entry-value.js';
import type { RelationshipState } from './relationship-log.js';

export interface ContentFile {
  readonly name: string;
  readonly bytes: Buffer;
}

/** Entries in one place, by their opaque names. The keys themselves are never stored. */
export interface EntrySource {
  readonly names: Iterable<string>;
  /** `undefined` if it is missing, torn or changed. */
  get(name: string): Promise<Buffer | undefined>;
}

/** `requests.json`, and a file for each entry. One that has expired is still held, so it is among them. */
export async function* contentFiles(
  { ended, unanswered }: RelationshipState,
  sources: Readonly<Record<string, EntrySource>>,
): AsyncGenerator<ContentFile> {
  const requests = [
    ...Array.from(ended.values(), ({ id, state, result }) => ({ requestId: id, state, result })),
    ...Array.from(unanswered, (id) => ({ requestId: id, state: 'result-unknown' })),
  ];
  yield jsonFile('requests', requests);
  for (const [folder, source] of Object.entries(sources)) {
    for (const name of source.names) {
      const stored = await source.get(name);
      if (!stored) continue;
      const { value } = decodeEntry(stored);
      const path = `${folder}/${name}`;
      yield ArrayBuffer.isView(value) ? { name: `${path}.bin`, bytes: Buffer.from(value) } : jsonFile(path, value);
    }
  }
}

function jsonFile(path: string, value: unknown): ContentFile {
  return { name: `${path}.json`, bytes: Buffer.from(`${JSON.stringify(value)}\n`) };
}
