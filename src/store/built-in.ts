import type { Journal } from '../journal/journal.js';
import type { SessionRecord, SessionStore, StoredMeta } from './session-store.js';

/** By a registered symbol, so that it outlasts a spread, and another copy of this module finds it. */
export const BUILT_IN: unique symbol = Symbol.for('@tansr/sdk store');

/** What a store of ours offers the rest of the library. */
export interface BuiltIn {
  readonly journal: Journal;
  /** It has no key, and the app has not said that it wants none. */
  readonly isPlainByDefault: boolean;
  /** As they were made, to tell which of them an app's wrapper has replaced. */
  readonly methods: SessionStore;
  /** `get`, with checked and frozen messages, which may be shared. `isResume`: for the session that has the lease. */
  readonly getFrozen: (sessionId: string, isResume?: boolean) => Promise<SessionRecord | null>;
  /** Replaces the session's `meta`, its stamp included. */
  changeMeta(sessionId: string, change: (meta: StoredMeta) => StoredMeta): Promise<void>;
}

/** Also for a wrapper around one. That is enough for what concerns the whole medium: its key, holds and ledger. */
export function builtInOf(store: SessionStore): BuiltIn | undefined {
  return (store as { [BUILT_IN]?: BuiltIn })[BUILT_IN];
}

/** The same, if reading its journal gives what the store's own methods would; with `toWrite`, writing it too. */
export function unwrapped(store: SessionStore, { toWrite = false } = {}): BuiltIn | undefined {
  const builtIn = builtInOf(store);
  const names = ['get', 'getMeta', 'list', ...(toWrite ? (['create', 'commit'] as const) : [])] as const;
  return names.every((name) => store[name] === builtIn?.methods[name]) ? builtIn : undefined;
}
