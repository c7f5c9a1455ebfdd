import { processWide } from '../input/process-wide.js';
import type { DrainOptions } from '../lifecycle/receipt.js';
import { runOutside } from '../lifecycle/reentrancy.js';
import type { Scope } from '../lifecycle/scope.js';
import type { SessionStore } from '../store/session-store.js';

/** A stored session of this process, from its `open` until it has let go of its leases. */
export interface OpenSession {
  readonly store: SessionStore;
  readonly scope: Scope;
  closeAsync(options: DrainOptions): Promise<unknown>;
}

const CLOSING_WAIT_MS = 5000;
/** Twice this, and the time that it takes to hear of an erasure, stay within ten seconds. */
const EVICTION_MS = 2000;

const byId = processWide('open sessions', () => new Map<string, Set<OpenSession>>());

export function rememberOpen(sessionId: string, open: OpenSession): void {
  const all = byId.getOrInsert(sessionId, new Set()).add(open);
  const release = (): void => {
    all.delete(open);
    if (all.size === 0) byId.delete(sessionId);
  };
  open.scope.own({ name: 'open session', phase: 'host', release });
}

/**
 * `close()` returns before the leases are free. Two store objects may be on the same data, so any session with that id
 * counts.
 */
export async function awaitClosing(sessionId: string, signal: AbortSignal): Promise<void> {
  const closing = [...(byId.get(sessionId) ?? [])].filter(({ scope }) => scope.closed);
  await Promise.all(closing.map(({ scope }) => scope.drain({ timeoutMs: CLOSING_WAIT_MS, signal })));
}

/** Closes the session for an erasure, by force if need be. Its own receipt tells the app how that went. */
export function evict(store: SessionStore, sessionId: string): void {
  for (const open of byId.get(sessionId) ?? []) {
    if (open.store === store)
      runOutside(() => open.closeAsync({ timeoutMs: EVICTION_MS, force: true })).catch(() => {});
  }
}
