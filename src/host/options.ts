import { isDate } from 'node:util/types';
import { anything, boolean, callback, httpUrl, identifier, invalidOption, nonEmptyText } from '../input/options.js';
import { oneOf, required, rule, shape, type Rule, type Rules } from '../input/options.js';
import type { JournalStorage } from '../journal/driver.js';
import type { MediumOptions } from '../journal/medium.js';
import { keySource, refuseUndefinedKey } from '../keys/key-source.js';
import { journalStorage } from '../store/create-store.js';
import { sessionStore, type SessionStore } from '../store/session-store.js';
import type { Authorize } from './authorize.js';

export interface HostOptions {
  /** Borrowed: the host never closes it. */
  readonly store: SessionStore;
  readonly applicationScopeId?: string;
  /** Binds the host to one end user. */
  readonly endUserId?: string;
  /** The app's backend, which must then confirm each delete. */
  readonly baseUrl?: string;
  readonly authorize?: Authorize;
}

/** Where a host keeps its data: a `directory` or a `storage`. Without `key`, the OS keyring holds one. */
export interface HostMedium extends MediumOptions {
  readonly directory?: string;
  readonly storage?: JournalStorage;
}

/** Who asks. */
export interface Caller {
  /** Default: the host's, else the one anonymous user. */
  readonly endUserId?: string;
  /** Passed to `authorize`. */
  readonly authorization?: unknown;
}

export interface SessionAddress extends Caller {
  readonly sessionId: string;
}

export interface Everyone {
  /** Every end user's sessions, not just one's. */
  readonly all?: boolean;
}

/** A `Date`, an ISO 8601 string, or milliseconds since 1970. */
export type Moment = Date | string | number;

export const hostRules: Rules<HostOptions> = {
  store: required(sessionStore),
  applicationScopeId: identifier,
  endUserId: identifier,
  baseUrl: httpUrl,
  authorize: callback,
};

export const callerRules: Rules<Caller> = { endUserId: identifier, authorization: anything };
export const addressRules: Rules<SessionAddress> = { sessionId: required(identifier), ...callerRules };
export const everyoneRules: Rules<Everyone> = { all: boolean };

export const moment: Rule = rule('a Date, an ISO 8601 string or milliseconds since 1970', (value) => {
  // `Date` would read '30' or 'May 5' as a day of some year, and a purge would act on that.
  const isMoment =
    typeof value === 'string' ? /^\d{4}-\d\d-\d\d/.test(value) : typeof value === 'number' || isDate(value);
  return isMoment && !Number.isNaN(millisecondsOf(value as Moment));
});

export function millisecondsOf(value: Moment): number {
  return new Date(value).getTime();
}

/** The rule for a host's medium, with the options that are particular to that host. */
export function mediumRule(particular: Readonly<Record<string, Rule>>): Rule {
  const shared: Rules<HostMedium> = {
    directory: nonEmptyText,
    storage: journalStorage,
    key: keySource,
    storeId: identifier,
    mode: oneOf('create', 'recover'),
  };
  const check = shape({ ...shared, ...particular });
  return required((value, path) => {
    check(value, path);
    refuseUndefinedKey(value as object, path);
    const { directory, storage } = value as HostMedium;
    if ((directory === undefined) === (storage === undefined))
      throw invalidOption(path, 'needs either directory or storage');
  });
}
