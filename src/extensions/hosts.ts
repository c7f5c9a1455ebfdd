import type { ArchiveHost } from '../archive-host/archive-host.js';
import { exportSessions, type ExportRequest, type ExportStream } from '../archive-host/portable/export.js';
import { importSessions, type ImportRequest, type ImportResult } from '../archive-host/portable/import.js';
import type { CacheHost } from '../cache-host/cache-host.js';
import { HostBase } from '../host/base.js';
import { abandonDelete } from '../host/delete.js';
import { openOn, openRules, type OpenRequest } from '../host/host.js';
import type { LedgerEntry } from '../host/ledger-entry.js';
import type { Caller, Everyone, HostOptions, SessionAddress } from '../host/options.js';
import { Parts } from '../host/parts.js';
import { portOn } from '../host/port.js';
import type { ShutdownOptions } from '../host/shutdown-options.js';
import { shutdown, shutdownOrThrow, type ShutdownReceipt } from '../host/shutdown.js';
import { checkOptions, invalidOption, oneOf } from '../input/options.js';
import { copy, type CopyOptions, type CopyResult } from '../operations/copy/copy.js';
import { describe, forgetPart, type ForgetRequest, type HostsDescription } from '../operations/describe.js';
import { erase, type EraseRequest, type EraseResult } from '../operations/erase.js';
import { erasures, type ErasuresRequest } from '../operations/erasures.js';
import { fork, type ForkRequest } from '../operations/fork.js';
import {
  liftHold,
  listHolds,
  placeHold,
  type HoldRequest,
  type HoldResult,
  type LegalHold,
} from '../operations/holds.js';
import { list, type SessionPage, type SessionsRequest } from '../operations/list.js';
import { purgeFrom, type PurgeRequest, type PurgeResult } from '../operations/purge.js';
import { read, type Conversation, type ReadRequest } from '../operations/read.js';
import { redact, type RedactRequest, type RedactResult } from '../operations/redact.js';
import { repair, type RepairRequest, type RepairResult } from '../operations/repair.js';
import { rotateKey, type Rotation } from '../operations/rotate-key.js';
import { search, type SearchHit, type SearchRequest } from '../operations/search.js';
import { update, type UpdateRequest } from '../operations/update.js';
import { verify, type Verification, type VerifyRequest } from '../operations/verify.js';
import { portsOf, registerPorts, type HostGroup, type HostKind, type HostList } from '../session/hosts.js';
import type { Session } from '../session/session.js';
import type { MissingPart } from '../store/known-parts.js';
import type { SessionStore } from '../store/session-store.js';
import { reserve, type Reservation, type ReserveRequest } from './reservation.js';

type Authorized = Pick<Caller, 'authorization'>;

/** One handle on a session's store, archive and cache. Every call is authorized. */
export interface Hosts extends HostGroup, AsyncDisposable {
  /** The ordinary objects, which the ordering rule binds. */
  readonly store: SessionStore;
  readonly archive: ArchiveHost | undefined;
  readonly cache: CacheHost | undefined;

  /** A session on all the parts. `mode` defaults to `'auto'`. */
  open(request?: Partial<OpenRequest>): Promise<Session>;
  /** Makes `shutdown` wait for work that will open a session later, such as a reply that another loop streams. */
  reserve(request: ReserveRequest): Reservation;
  /** Those that are open here, or closed and not yet drained. */
  sessions(): Session[];
  list(request?: SessionsRequest): Promise<SessionPage>;
  /** A session's row and messages, whether it is open or not. */
  read(request: ReadRequest): Promise<Conversation>;
  /** Finds a text, ignoring case, in compacted and rewound turns too. */
  search(request: SearchRequest): Promise<SearchHit[]>;
  update(request: UpdateRequest): Promise<void>;
  /** A new session with that much of another's history. */
  fork(request: ForkRequest): Promise<{ sessionId: string }>;
  /** All that is held of the sessions, decrypted. Take the stream's `result` first, then read it to its end or destroy it. */
  export(request?: ExportRequest): Promise<ExportStream>;
  /** Takes an export or transcripts, and checks all before it stores any. When it resolves, the sessions are durable. */
  import(request: ImportRequest): Promise<ImportResult>;
  /**
   * Backs up, restores, moves or encrypts: brings another handle up to date with this one, which may be in use. It
   * carries erasures, redactions and holds over, and overwrites nothing that is newer or different there.
   */
  copyTo(other: HostGroup, options?: CopyOptions): Promise<CopyResult>;
  verify(request?: VerifyRequest): Promise<Verification>;
  /** Saves what is intact of a damaged session as a new one. */
  repair(request: RepairRequest): Promise<RepairResult>;
  /** Removes a text from every part of sessions that are not open, and records that. */
  redact(request: RedactRequest): Promise<RedactResult>;
  /** Erases chosen parts of sessions that are not open. For a person, use `erase`. */
  purge(request: PurgeRequest): Promise<PurgeResult>;
  /** Withdraws a delete that the backend has not confirmed, and gives the hosts that had it. */
  abandonDelete(request: SessionAddress & Everyone): Promise<HostKind[]>;
  /** Closes the sessions wherever they are open, erases them from every part for good, and records that. */
  erase(request: EraseRequest): Promise<EraseResult>;
  /** The ledger's entries, oldest first. */
  erasures(request?: ErasuresRequest): Promise<LedgerEntry[]>;
  placeHold(request: HoldRequest): Promise<HoldResult>;
  liftHold(request: HoldRequest): Promise<HoldResult>;
  holds(request?: Authorized): Promise<LegalHold[]>;
  /** Brings every part under the first key of the list. */
  rotateKey(request?: Authorized): Promise<Rotation>;
  describe(): Promise<HostsDescription>;
  /** Says that a part which the handle lacks is gone for good, and gives what was known of it. */
  forgetPart(request: ForgetRequest): Promise<MissingPart[]>;
  /** Closes and drains every session, then disposes the hosts. */
  shutdown(options?: Omit<ShutdownOptions, 'hosts'>): Promise<ShutdownReceipt>;
  /** `shutdown()`. Throws an `SdkLifecycleError` unless that completes. */
  [Symbol.asyncDispose](): Promise<void>;
}

/** Around these hosts, or around a store alone. */
export function handleAround(given: HostList | HostOptions): Hosts {
  const isStoreAlone = !Array.isArray(given) && !('kind' in given);
  const members = isStoreAlone ? [] : [given as HostList].flat();
  const group: HostGroup = { kind: 'hosts' };
  registerPorts(group, isStoreAlone ? [portOn(new HostBase('store', given as HostOptions))] : portsOf(members));
  const parts = new Parts(group, 'createHosts');
  const hostOf = (kind: HostKind): unknown =>
    members.map((one) => (one.kind === 'hosts' ? (one as Hosts)[kind] : one)).find((one) => one?.kind === kind);

  const calls: Omit<Hosts, 'kind'> = {
    store: parts.store,
    archive: hostOf('archive') as ArchiveHost | undefined,
    cache: hostOf('cache') as CacheHost | undefined,
    open: (request) => open(group, request),
    reserve: (request) => reserve(group, request, open),
    sessions: () => [
      ...new Set(parts.bases.flatMap(({ state }) => state.active.flatMap(({ session }) => session ?? []))),
    ],
    list: (request) => list(parts, request),
    read: (request) => read(parts, request),
    search: (request) => search(parts, request),
    update: (request) => update(parts, request),
    fork: (request) => fork(parts, request),
    export: (request) => exportSessions(parts, 'export', request),
    import: (request) => importSessions(parts, 'import', request),
    copyTo: (other, options) => copy(parts, other, options),
    verify: (request) => verify(parts, request),
    repair: (request) => repair(parts, request),
    redact: (request) => redact(parts, request),
    purge: (request) => purgeFrom(parts, request),
    abandonDelete: (request) => abandonDelete(parts, request),
    erase: (request) => erase(parts, request),
    erasures: (request) => erasures(parts, request),
    placeHold: (request) => placeHold(parts, request),
    liftHold: (request) => liftHold(parts, request),
    holds: (request) => listHolds(parts, request),
    rotateKey: (request) => rotateKey(parts, request),
    describe: () => describe(parts),
    forgetPart: (request) => forgetPart(parts, request),
    shutdown: (options) => shutdown({ ...options, hosts: group }),
    [Symbol.asyncDispose]: () => shutdownOrThrow({ hosts: group }),
  };
  return Object.assign(group, calls);
}

async function open(group: HostGroup, request: Partial<OpenRequest> = {}): Promise<Session> {
  checkOptions('open', request, { ...openRules, mode: oneOf('fresh', 'resume', 'auto') });
  const { sessionId, mode = 'auto' } = request;
  if (sessionId === undefined && mode === 'resume') throw invalidOption('open.sessionId', 'is required');
  return openOn(group, { ...request, mode: sessionId === undefined ? 'fresh' : mode });
}
