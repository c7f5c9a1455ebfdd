import { hasCode } from '../../errors.js';
import { coreOf } from '../../host/registry.js';
import type { JournalStore, KeyRotation } from '../../index.js';
import type { LogOwner } from '../../journal/driver.js';
import { withData, type Data } from '../data.js';
import { EXIT, usageError } from '../exit.js';
import type { OperatorOptions } from '../operator.js';
import { count, print, table } from '../output.js';
import { readKeyFile } from '../read-key.js';

export interface RotateOptions extends OperatorOptions {
  readonly newKeyFile?: string;
}

export async function rotateKey(options: RotateOptions): Promise<void> {
  const { newKeyFile, keyFile = [], config } = options;
  if (newKeyFile === undefined && config === undefined && keyFile.length < 2) {
    throw usageError('Give the key to rotate to with --new-key-file. `tansr-hosts keygen -o FILE` makes one.');
  }
  const newKey = newKeyFile === undefined ? undefined : await readKeyFile('--new-key-file', newKeyFile);
  await withData({ ...options, baseUrl: undefined }, { create: false, newKey }, async (data) => {
    // A key that does not open one of them is found out before any is changed.
    for (const host of data.hosts) await coreOf(host).journal.medium.openToRead();
    const media: Partial<Record<LogOwner, KeyRotation>> = {};
    const store = await rotateStore(data);
    if (store) media.store = store;
    for (const host of data.hosts) media[host.kind] = await host.rotateKey();

    const rotations = Object.entries(media);
    if (rotations.length === 0) throw usageError('Nothing here is sealed, so there is no key to rotate.');
    const complete = rotations.every(([, rotation]) => rotation.complete);
    if (!complete) process.exitCode = EXIT.failed;
    print(options, { complete, ...media }, () => [
      ...table(rotations.flatMap(([place, rotation]) => rowsOf(place, rotation))),
      complete ? 'Done: the new key alone opens everything.' : 'Not done: keep both keys, and run this again.',
    ]);
  });
}

/** `undefined` for a store that is plain, or is not one of ours. */
async function rotateStore({ store }: Data): Promise<KeyRotation | undefined> {
  try {
    return await (store as Partial<JournalStore>).rotateKey?.();
  } catch (error) {
    if (hasCode(error, 'invalid_options')) return undefined;
    throw error;
  }
}

function rowsOf(place: string, { rewrapped, busy, failed }: KeyRotation): string[][] {
  return [
    [place, 'rewrapped', count(rewrapped.length, 'session')],
    ...busy.map((sessionId) => [place, 'busy', sessionId]),
    ...failed.map(({ sessionId, code }) => [place, 'failed', `${sessionId} [${code}]`]),
  ];
}
