import type { PurgeResult } from '../extensions/index.js';
import { idleTest } from '../host/selection.js';
import { storageFailed } from '../journal/faults.js';
import { leaseHistory, readMeta } from '../store/borrowed.js';
import type { Data } from './data.js';
import { inventory } from './inventory.js';
import { authorizeOnStore, operatorOn, type OperatorOptions } from './operator.js';
import type { OnProgress } from './output.js';
import { untilDamage } from './salvage.js';

export interface PurgePass {
  readonly sessionIds?: readonly string[];
  readonly dryRun: boolean;
  readonly onProgress: OnProgress;
}

/** What the library's `purge` does for histories, where there is no host to do it through. */
export async function purgeHistories(data: Data, options: OperatorOptions, pass: PurgePass): Promise<PurgeResult> {
  const { store } = data;
  const held = await inventory(data, options);
  const selected = new Set(held.filter(({ heldIn }) => heldIn.includes('store')).map(({ sessionId }) => sessionId));
  const sessionIds = new Set(pass.sessionIds ?? selected);
  const result: Omit<PurgeResult, 'complete'> = { deleted: [], absent: [], busy: [], failed: [] };
  const isIdle = idleTest(options.idle);

  // A damaged header may have taken the id, and the owner with it, so only a request for everyone reaches it.
  const isListedAsAnother = async (sessionId: string): Promise<boolean> =>
    operatorOn(data, options).all &&
    options.endUser === undefined &&
    (await untilDamage(async () => (await readMeta(store, sessionId)) ?? null)) === undefined;

  const purgeOne = async (sessionId: string): Promise<void> => {
    await authorizeOnStore(data, options, 'delete', sessionId);
    const historyLease = await leaseHistory(store, sessionId, 'delete');
    try {
      const meta = await untilDamage(() => readMeta(store, sessionId));
      if (meta && !isIdle(new Date(meta.updatedAt).getTime())) return;
      if (!pass.dryRun) await historyLease.deleteHistory();
      result.deleted.push(sessionId);
    } finally {
      await historyLease.release();
    }
  };

  for (const [index, sessionId] of [...sessionIds].entries()) {
    try {
      if (selected.has(sessionId) || (await isListedAsAnother(sessionId))) await purgeOne(sessionId);
      else result.absent.push(sessionId);
    } catch (error) {
      const { code, message } = storageFailed('store', error);
      if (code === 'session_busy') result.busy.push(sessionId);
      else result.failed.push({ sessionId, code, message });
    }
    pass.onProgress({ done: index + 1, total: sessionIds.size });
  }
  return { complete: result.busy.length === 0 && result.failed.length === 0, ...result };
}
