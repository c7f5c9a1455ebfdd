import { TansrSdkError } from '../errors.js';
import type { SessionStore } from '../store/session-store.js';

function refuseWrite(): Promise<never> {
  return Promise.reject(new TansrSdkError('part_missing', 'This needs the store, which was not given. Name it too.'));
}

/** For an operator who has the hosts' data, and not the store. */
export const NO_STORE: SessionStore = {
  get: async () => null,
  list: async () => [],
  create: refuseWrite,
  commit: refuseWrite,
  delete: refuseWrite,
};
