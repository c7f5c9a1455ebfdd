import { TansrSdkError } from '../errors.js';
import { abortSignal, boolean, callback, duration, httpUrl, invalidOption, record } from '../input/options.js';
import { rule, type Rule, type Rules } from '../input/options.js';
import type { LogOwner } from '../journal/driver.js';
import type { BudgetOptions } from '../lifecycle/budget.js';
import { endpointUrl } from '../model/base-url.js';
import type { HostBase } from './base.js';
import { addressRules, type SessionAddress } from './options.js';

/** It goes to `authorize` as it is, with whatever else the app has put in it. */
export interface DeleteAuthorization {
  /** The end user's token for the app's backend. */
  readonly token?: string | (() => string | Promise<string>);
  /** If given, it must be the host's. */
  readonly baseUrl?: string;
  readonly fetchImpl?: typeof fetch;
}

export interface DeleteSettings extends BudgetOptions {
  readonly authorization?: DeleteAuthorization;
  /** Also erase the history in the borrowed store. */
  readonly history?: boolean;
}

export interface DeleteRequest extends Omit<SessionAddress, 'authorization'>, DeleteSettings {}

export interface DeleteResult {
  readonly sessionId: string;
  /** Of this host's data. */
  readonly status: 'deleted' | 'absent';
  readonly history: 'kept' | 'deleted';
  /** The parts that this call left alone, and that have or may have the session. Absent if there are none. */
  readonly kept?: LogOwner[];
}

const authorizationRules: Rules<DeleteAuthorization> = {
  token: rule('a string or a function', (value) => typeof value === 'string' || typeof value === 'function'),
  baseUrl: httpUrl,
  fetchImpl: callback,
};

const deleteAuthorization: Rule = (value, path) => {
  record(value, path);
  for (const [name, check] of Object.entries(authorizationRules)) {
    const field = (value as Record<string, unknown>)[name];
    if (field !== undefined) check(field, `${path}.${name}`);
  }
};

export const deleteSettingsRules: Rules<DeleteSettings> = {
  authorization: deleteAuthorization,
  history: boolean,
  timeoutMs: duration,
  signal: abortSignal,
};

export const deleteRules: Rules<DeleteRequest> = { ...addressRules, ...deleteSettingsRules };

/** The caller does not choose who confirms: that would let it confirm for itself. */
export function requireHostsBackend(
  core: HostBase,
  call: string,
  authorization: DeleteAuthorization | undefined,
): void {
  if (authorization?.baseUrl === undefined) return;
  if (core.baseUrl !== undefined && endpointUrl(authorization.baseUrl) === endpointUrl(core.baseUrl)) return;
  throw invalidOption(`${call}.authorization.baseUrl`, "differs from the host's baseUrl. Set it on the host");
}

export function requireAuthority(core: HostBase): void {
  if (core.access.asks || core.baseUrl !== undefined) return;
  throw new TansrSdkError(
    'authorization_not_configured',
    `Nobody can allow a delete. Give ${core.kind === 'store' ? 'createHosts an authorize function' : `the ${core.kind} host an authorize function, a baseUrl, or both`}.`,
  );
}
