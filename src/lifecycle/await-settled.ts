import { untilAborted } from './budget.js';
import type { Resource, Scope } from './scope.js';

/** Something borrowed that may have work of its own still under way. */
export interface Settling {
  /** Asked at the close, again and again until `pending` is 0. */
  settle?(): { readonly pending: number } | PromiseLike<{ readonly pending: number }>;
}

const POLL_MS = 25;

/** Keeps a closed scope pending for as long as `borrowed` says that it is. Forcing the scope ends the wait. */
export function awaitSettledAtClose(scope: Scope, borrowed: Settling, work: Omit<Resource, 'release'>): void {
  if (typeof borrowed.settle === 'function') scope.own({ ...work, release: (forced) => settled(borrowed, forced) });
}

export async function settled(borrowed: Settling, forced: AbortSignal): Promise<void> {
  const wait = untilAborted(forced);
  while (!wait.spent) {
    const answer = (async () => borrowed.settle?.())();
    if ((await wait.wait(answer)) !== 'settled' || !(await answer)?.pending) return;
    await wait.sleep(POLL_MS);
  }
}
