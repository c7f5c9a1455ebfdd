import { checkOptions } from '../input/options.js';
import { Budget } from '../lifecycle/budget.js';
import type { HostCore } from './core.js';
import { deleteRules, requireHostsBackend, type DeleteRequest, type DeleteResult } from './delete-request.js';
import { Deletion } from './deletion.js';
import { addressRules, type SessionAddress } from './options.js';
import { deletePending, intentIn, ownerIn } from './recorded.js';

export interface AbandonResult {
  readonly sessionId: string;
  /** False if no delete was pending. */
  readonly abandoned: boolean;
}

export async function deleteSession(core: HostCore, request: DeleteRequest): Promise<DeleteResult> {
  checkOptions('delete', request, deleteRules);
  requireHostsBackend(core, 'delete', request.authorization);
  const budget = new Budget(request);
  const deletion = new Deletion([core], request, budget);
  let start!: () => void;
  const started = new Promise<void>((resolve) => (start = resolve));
  let isStarted = false;
  const done = core.state.delete(request.sessionId, async () => {
    isStarted = true;
    start();
    try {
      await deletion.authorize();
      await deletion.lease();
      return await deletion.erase(core);
    } finally {
      await deletion.release();
    }
  });
  // If the budget goes on waiting for the same id, this one finds it spent when its turn comes, and does nothing.
  done.catch(() => {});
  if (!isStarted) await budget.race('An earlier delete of the session', started);
  return done;
}

export async function abandonDelete(core: HostCore, request: SessionAddress): Promise<AbandonResult> {
  checkOptions('abandonDelete', request, addressRules);
  const { sessionId } = request;
  return core.operate('abandonDelete', async () => {
    const entry = await core.inspect('delete', request);
    if (!entry?.intent && !entry?.intentDamaged) return { sessionId, abandoned: false };
    const log = await core.lease(sessionId);
    try {
      const owner = ownerIn(log.found);
      if (owner) core.access.require(request, owner);
      if (intentIn(log.found)?.confirmed) throw deletePending();
      await log.setIntent(undefined);
      return { sessionId, abandoned: true };
    } finally {
      await core.release(log);
    }
  });
}
