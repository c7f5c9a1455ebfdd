import { TansrSdkError } from '../errors.js';
import { invalidOption } from '../input/options.js';
import type { Latest, LogOwner } from '../journal/driver.js';
import { CORRUPTED, type OpenIn } from '../journal/faults.js';
import type { Journal } from '../journal/journal.js';
import { latestFirst } from '../journal/latest-first.js';
import { onAbort, sharedAbortController } from '../lifecycle/abort.js';
import { mapPaced } from '../lifecycle/pace.js';
import { ownerAcross, portsOf, sharedStore, type HostKind, type HostList } from '../session/hosts.js';
import { evict } from '../session/open-sessions.js';
import { givenParts } from '../session/stored-session.js';
import { findMissing, mayServe, type GivenPart, type MissingPart } from '../store/known-parts.js';
import { notTheOwner, type Owner } from '../store/ownership.js';
import type { SessionStore } from '../store/session-store.js';
import type { AuthorizationRequest } from './authorize.js';
import type { HostBase } from './base.js';
import type { HostCore } from './core.js';
import { findAllSessions, findLatestSessions, findSession, type Places } from './find-sessions.js';
import type { FoundSession } from './found-session.js';
import { NO_STORE } from './no-store.js';
import { basesOf, isCore } from './registry.js';
import { idleTest, type Selection } from './selection.js';
import { hostDisposed } from './state.js';

export type Operation = AuthorizationRequest['operation'];

export interface SelectOptions {
  /**
   * The caller will answer for all that the selection means. It then gets the sessions whose owner is lost to damage too,
   * which `admit` refuses; and a selection that says less than it seems to is `invalid_options`.
   */
  readonly exhaustive?: boolean;
  /** With `exhaustive`: the same end user id in two scopes is two people, so it is refused. */
  readonly onePerson?: boolean;
  readonly only?: (session: FoundSession) => boolean;
}

/** The end of a location, by which a stray is named. */
const LOCATION = /[/\\][\da-f]{32}$/;

/** The store, the archive and the cache that a call was given. Every operation asks it what they hold, and whose that is. */
export class Parts implements Places {
  readonly store: SessionStore;
  /** The archive's first. */
  readonly cores: readonly HostCore[];
  readonly bases: readonly HostBase[];
  /** Whom a request that names no end user acts for. */
  readonly hostsOwn: Owner;
  readonly given: readonly GivenPart[];
  /** Of the parts that are ours: the store's first. */
  readonly journals: readonly Journal[];

  constructor(hosts: HostList, call: string) {
    const ports = portsOf(hosts);
    const store = sharedStore(ports, [], call);
    if (!store) throw invalidOption(`${call}.hosts`, 'must list at least one host');
    this.store = store;
    this.bases = basesOf(hosts);
    this.cores = this.bases.filter(isCore);
    this.hostsOwn = ownerAcross(ports, undefined) as Owner;
    this.given = givenParts(store, ports).slice(store === NO_STORE ? 1 : 0);
    this.journals = this.given.flatMap(({ journal }) => journal ?? []);
  }

  core(kind: HostKind): HostCore | undefined {
    return this.cores.find((core) => core.kind === kind);
  }

  journal(part: LogOwner): Journal | undefined {
    return this.journals.find(({ owner }) => owner === part);
  }

  /** Work that `dispose` ends through `signal`, and waits for. */
  async operate<T>(call: string, run: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const disposing = sharedAbortController();
    const stops = this.bases.map(({ signal }) => onAbort(signal, () => disposing.abort(signal.reason)));
    try {
      return await this.bases.reduce(
        (inner, base) => () => base.operate(call, inner),
        () => run(disposing.signal),
      )();
    } finally {
      for (const stop of stops) stop();
    }
  }

  /** Work that `dispose` waits for, and does not end. */
  async runToItsEnd<T>(call: string, run: () => Promise<T>): Promise<T> {
    if (this.bases.some(({ state }) => state.disposed)) throw hostDisposed(call);
    return this.bases.reduce((work, base) => base.awaitBeforeDispose(work), run());
  }

  /** Whether a request reaches that owner's sessions. `forbidden` if it goes beyond a user that a host is bound to. */
  covers(request: Selection, owner: Owner): boolean {
    const { applicationScopeId = owner.applicationScopeId } = request;
    const resolved = this.#resolve(request);
    return (
      applicationScopeId === owner.applicationScopeId &&
      this.bases.every(({ access }) => access.covers(resolved, owner))
    );
  }

  /** Asks each `authorize` once. `owner` is the session's. */
  async authorize(operation: Operation, request: Selection & { sessionId?: string }, owner?: Owner): Promise<void> {
    const resolved = this.#resolve(request);
    for (const [index, base] of this.bases.entries()) {
      base.access.ownerFor(resolved);
      if (this.bases.findIndex(({ access }) => access.authorizer === base.access.authorizer) < index) continue;
      await base.untilDisposed(base.access.authorize(operation, resolved, owner));
    }
  }

  /** Throws unless the session is within the request's reach, and `authorize` allows that for its real owner. */
  async admit(operation: Operation, request: Selection, session: FoundSession): Promise<void> {
    this.requireReach(request, session);
    const about = { ...request, sessionId: session.sessionId };
    for (const owner of session.owners.length > 0 ? session.owners : [undefined])
      await this.authorize(operation, about, owner);
  }

  requireReach(request: Selection, { owners, heldIn: [part], sessionId }: FoundSession): void {
    if (!owners.every((owner) => this.covers(request, owner))) throw notTheOwner();
    if (owners.length > 0 || !part || (request.all && request.endUserId === undefined)) return;
    // Damage has taken every record of the owner: only an operator may reach it.
    if (request.sessionIds) throw notTheOwner();
    const nextStep = 'Restore it from a backup, or purge it by that name with `all`.';
    throw new TansrSdkError(
      CORRUPTED[part],
      `Nothing says whose ${sessionId} is, so it may be this user's. ${nextStep}`,
    );
  }

  /** What is held under that id now, which may be nothing. It takes no lease, and checks no owner. */
  find(sessionId: string): Promise<FoundSession> {
    return findSession(this, sessionId);
  }

  /** Everything, whoever's it is. */
  findAll(): Promise<FoundSession[]> {
    return findAllSessions(this);
  }

  /**
   * The sessions that are held, named ones in their order. Unless ids are named, `authorize` is asked about `operation`
   * first, and each session has only the parts that the selection covers. The caller must `admit` each.
   */
  async select(operation: Operation, selection: Selection, options: SelectOptions = {}): Promise<FoundSession[]> {
    const { exhaustive = false } = options;
    const endUserId = await this.#beginSelecting(operation, selection, exhaustive);
    if (selection.sessionIds) return this.#narrow(await this.#findNamed(selection.sessionIds), selection, options);
    const whose = endUserId === undefined ? undefined : { endUserId, exhaustive: exhaustive || operation !== 'list' };
    return this.#narrow(await findAllSessions(this, whose), selection, options);
  }

  /** What `select` gives for a list, in batches that are each older than the one before. About `count` come first. */
  async *selectLatest(selection: Selection, count: number): AsyncGenerator<FoundSession[]> {
    if (selection.sessionIds) return yield await this.select('list', selection);
    const endUserId = await this.#beginSelecting('list', selection, false);
    const read = async (wanted: number): Promise<Latest<FoundSession>> => {
      const { sessions, afterMs } = await findLatestSessions(this, wanted, endUserId);
      return { sessions: await this.#narrow(sessions, selection, {}), afterMs };
    };
    yield* latestFirst(count, read, (session) => session.lastUsedAtMs);
  }

  /** Gives the end user whose sessions are enough to read, if there is one. */
  async #beginSelecting(
    operation: Operation,
    selection: Selection,
    exhaustive: boolean,
  ): Promise<string | null | undefined> {
    for (const { access } of this.bases) access.ownerFor(this.#resolve(selection));
    if (!selection.sessionIds) await this.authorize(operation, selection);
    return selection.endUserId ?? this.hostsOwn.endUserId ?? (selection.all || exhaustive ? undefined : null);
  }

  async #narrow(sessions: FoundSession[], selection: Selection, options: SelectOptions): Promise<FoundSession[]> {
    const { sessionIds, idleSince, endUserId, all } = selection;
    const { exhaustive, onePerson, only = () => true } = options;
    const isIdle = idleTest(idleSince);
    const isWanted = (session: FoundSession): boolean => session.heldIn.length > 0 && isIdle(session.lastUsedAtMs);
    if (sessionIds) return sessions.filter((session) => isWanted(session) && only(session));

    const namesNobody = !all && endUserId === undefined && this.hostsOwn.endUserId === null;
    const found = sessions.filter(only);
    const isOfAUser = ({ owner }: FoundSession): boolean => !!owner?.endUserId && this.covers({ all: true }, owner);
    if (exhaustive && namesNobody && found.some(isOfAUser)) {
      throw invalidOption(
        'The selection',
        "reaches only the anonymous user's sessions. Add `all: true`, or an endUserId",
      );
    }
    const isForAnyone = exhaustive || (all && endUserId === undefined);
    const narrowed = await mapPaced(found, (session) => session.narrowed((owner) => this.covers(selection, owner)));
    const selected = narrowed.filter((session) => session.owner || isForAnyone);
    const scopes = new Set(selected.flatMap(({ owners }) => owners.map((owner) => owner.applicationScopeId)));
    if (onePerson && endUserId !== undefined && scopes.size > 1) {
      const names = Array.from(scopes, (scope) => JSON.stringify(scope)).join(', ');
      throw invalidOption(
        'The end user',
        `is ambiguous: that id has sessions in the scopes ${names}. Name one applicationScopeId`,
      );
    }
    return selected.filter(isWanted);
  }

  /** The parts that may hold sessions of that selection, and are not among these. */
  async missing(selection: Selection, sessions: readonly FoundSession[] = []): Promise<MissingPart[]> {
    const { missing, forgotten } = await findMissing(this.given, { fresh: true });
    const { all, endUserId = this.hostsOwn.endUserId ?? (all ? undefined : null) } = selection;
    const { applicationScopeId = this.hostsOwn.applicationScopeId ?? (all ? undefined : null) } = selection;
    const known = missing.filter((part) => mayServe(part, { applicationScopeId, endUserId }));
    // An app's own store records the hosts only in each session's stamp.
    const accounted = new Set<string>([...forgotten, ...[...missing, ...this.given].map(({ kind }) => kind)]);
    const stamped = new Set(sessions.flatMap(({ joinedHosts }) => joinedHosts.filter((kind) => !accounted.has(kind))));
    return [
      ...known.map(({ kind, location }) => ({ part: kind, location: location ?? undefined })),
      ...Array.from(stamped, (part) => ({ part: part as HostKind, location: undefined })),
    ];
  }

  /** `undefined` if `read` has failed because the session was deleted, or its delete has begun, since it was found. */
  async unlessGone<T>(session: FoundSession, read: () => Promise<T>): Promise<T | undefined> {
    try {
      return await read();
    } catch (error) {
      if (await this.isGone(session)) return undefined;
      throw error;
    }
  }

  async isGone(session: FoundSession): Promise<boolean> {
    if (session.isStray) return false;
    const now = await this.find(session.sessionId);
    return now.heldIn.length === 0 || now.state === 'deleting' || now.incarnation !== session.incarnation;
  }

  async openIn(sessionId: string): Promise<OpenIn | undefined> {
    for (const { presence } of this.journals) {
      const openIn = await presence.openIn(sessionId);
      if (openIn) return openIn;
    }
    return undefined;
  }

  /** Has the session closed wherever it is open: here at once, elsewhere within seconds. */
  async askToClose(sessionId: string): Promise<void> {
    evict(this.store, sessionId);
    for (const { presence } of this.journals) await presence.askToClose(sessionId);
  }

  /** `medium_not_found` where nothing at all is stored, as behind a mistyped path. */
  async requireData(): Promise<void> {
    if (this.given.some(({ journal }) => !journal) && (await this.store.list({ limit: 1 })).length > 0) return;
    for (const journal of this.journals) if (await journal.exists()) return;
    if (this.journals.length === 0) return;
    const places = [...new Set(this.journals.map(({ location }) => location))].join(', ');
    throw new TansrSdkError('medium_not_found', `Nothing is stored at ${places}. Check the path or the schema.`);
  }

  #resolve<Request extends Selection>(request: Request): Request {
    return request.endUserId === undefined ? { ...request, endUserId: this.hostsOwn.endUserId ?? undefined } : request;
  }

  async #findNamed(sessionIds: readonly string[]): Promise<FoundSession[]> {
    const strays = sessionIds.some((name) => LOCATION.test(name))
      ? (await this.findAll()).filter(({ isStray }) => isStray)
      : [];
    const found: FoundSession[] = [];
    for (const name of new Set(sessionIds))
      found.push(strays.find(({ sessionId }) => sessionId === name) ?? (await this.find(name)));
    return found;
  }
}
