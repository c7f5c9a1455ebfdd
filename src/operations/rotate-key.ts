import { callerRules, type Caller } from '../host/options.js';
import type { Parts } from '../host/parts.js';
import { checkOptions, invalidOption } from '../input/options.js';
import type { LogOwner } from '../journal/driver.js';
import type { Journal } from '../journal/journal.js';
import { isRotating, nothingToRotate, rewrapAll, type KeyRotation } from '../journal/rotate-key.js';
import type { MissingPart } from '../store/known-parts.js';

/** Each sealed part that exists has its own result. */
export interface Rotation extends Partial<Record<LogOwner, KeyRotation>> {
  /** The first key alone opens everything. Until then, keep the older ones in the list and run it again. */
  readonly complete: boolean;
  /** The parts that were not given, and may still need an older key. Absent if there are none. */
  readonly missing?: MissingPart[];
}

export async function rotateKey(parts: Parts, request: Pick<Caller, 'authorization'> = {}): Promise<Rotation> {
  checkOptions('rotateKey', request, { authorization: callerRules.authorization });
  const selection = { ...request, all: parts.hostsOwn.endUserId === null };
  return parts.runToItsEnd('rotateKey', async () => {
    await parts.authorize('maintain', selection);
    await parts.requireData();
    // A key that does not open one of them is found out before any is changed.
    const sealed: Journal[] = [];
    for (const journal of parts.journals) {
      if ((await journal.medium.openToRead({ fresh: true })).keys.sealing && (await journal.exists()))
        sealed.push(journal);
    }
    if (sealed.length === 0) throw invalidOption('rotateKey', 'finds nothing sealed, so there is no key to rotate');
    if (!(await Promise.all(sealed.map(isRotating))).includes(true)) throw nothingToRotate();

    const rotations: Partial<Record<LogOwner, KeyRotation>> = {};
    for (const journal of sealed) rotations[journal.owner] = await rewrapAll(journal);
    const missing = await parts.missing(selection, await parts.findAll());
    const complete = missing.length === 0 && Object.values(rotations).every((rotation) => rotation.complete);
    return { complete, ...rotations, ...(missing.length > 0 && { missing }) };
  });
}
