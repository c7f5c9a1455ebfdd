import { callback, checkOptions, listOf, oneOf, required } from '../input/options.js';
import type { SessionStore } from '../store/session-store.js';
import { OPTIONAL_CHECKS, type OptionalStoreMethod } from './store-optional-checks.js';
import { REOPEN_CHECKS, REQUIRED_CHECKS } from './store-required-checks.js';

export interface StoreConformanceOptions<Store extends SessionStore> {
  /** A new, empty store. Each case calls it once. */
  readonly createStore: () => Store | Promise<Store>;
  /** Another store object over the same data, as after a restart. It adds the cases on what is kept. */
  readonly reopen?: (store: Store) => SessionStore | Promise<SessionStore>;
  /** The methods beyond the first five that the store has. Each adds its cases. */
  readonly optionalMethods?: readonly OptionalStoreMethod[];
}

export interface ConformanceCase {
  readonly name: string;
  /** Rejects with an `AssertionError`, or the store's own error, where the store breaks the promise in `name`. */
  run(this: void): Promise<void>;
}

/** What sessions and hosts rely on in a store, for any test runner: `for (const { name, run } of …) test(name, run)`. */
export function storeConformance<Store extends SessionStore>(
  options: StoreConformanceOptions<Store>,
): ConformanceCase[] {
  checkOptions('storeConformance', options, {
    createStore: required(callback),
    reopen: callback,
    optionalMethods: listOf(oneOf(...Object.keys(OPTIONAL_CHECKS))),
  });
  const { createStore, reopen, optionalMethods = [] } = options;
  const cases: ConformanceCase[] = [];
  const add = (name: string, check: (store: Store) => Promise<void>): void => {
    cases.push({ name, run: async () => check(await createStore()) });
  };

  for (const [name, check] of Object.entries(REQUIRED_CHECKS)) add(name, check);
  for (const method of optionalMethods) {
    for (const [name, check] of Object.entries(OPTIONAL_CHECKS[method])) {
      add(name, (store) => check(store as Required<SessionStore>, async () => (await reopen?.(store)) ?? store));
    }
  }
  if (reopen) {
    for (const [name, check] of Object.entries(REOPEN_CHECKS))
      add(name, (store) => check(store, async () => reopen(store)));
  }
  return cases;
}
