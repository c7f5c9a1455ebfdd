import { AsyncResource } from 'node:async_hooks';
import { invalidOption, withMethods } from '../input/options.js';
import { Budget, type BudgetOptions, type Spent } from '../lifecycle/budget.js';
import type { DrainOptions, Receipt } from '../lifecycle/receipt.js';
import { Scope } from '../lifecycle/scope.js';
import type { Session } from '../session/session.js';
import { Cleanups } from './cleanups.js';
import type { EventLog } from './event-log.js';
import type { CreateSessionRequest, SessionAddress, Settings } from './options.js';
import { Refusal } from './refusal.js';
import { ServedSession } from './served-session.js';

export interface DrainResult {
  /** Whether all turns ended by themselves. It says nothing about storage. */
  readonly status: 'completed' | Spent;
  /** The sessions whose turn was cut short. */
  readonly interrupted: readonly string[];
}

/** A place in the active list, taken before the session exists. */
interface Slot {
  readonly endUserId: string;
  readonly opened: Promise<ServedSession>;
  served?: ServedSession;
}

const REMEMBERED_DELETES = 10_000;
const sessionRule = withMethods('a session', 'run', 'closeAsync');

/** The active list. Callers have checked that each address is the user's own. */
export class Sessions {
  readonly #settings: Settings;
  readonly #slots = new Map<string, Slot>();
  readonly #deleted = new Map<string, { readonly endUserId: string; readonly log: EventLog }>();
  readonly #opens = new Scope();
  readonly #cleanups = new Cleanups(() => this.#opens.closed);

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  get isStopping(): boolean {
    return this.#opens.closed;
  }

  /** Throws once the server is stopping. */
  admit(): void {
    if (this.#opens.closed) throw new Refusal('draining');
  }

  /** The session, opened if need be. It stays open until it is idle. */
  async use(request: CreateSessionRequest): Promise<ServedSession> {
    const served = await this.#slotFor(request).opened;
    if (served.session.signal.aborted) {
      this.admit();
      // Another request has only looked at it, or has deleted it.
      return this.use({ ...request, mode: 'resume' });
    }
    this.#deleted.delete(request.sessionId);
    served.wanted = true;
    served.touch();
    return served;
  }

  /** One that is not open is opened for `look` alone: only the app can say whether it exists, and who may see it. */
  async visit<T>(address: SessionAddress, look: (served: ServedSession) => T | Promise<T>): Promise<T> {
    const served = await this.#slotFor({ ...address, mode: 'resume' }).opened;
    served.visitors += 1;
    try {
      return await look(served);
    } finally {
      served.visitors -= 1;
      if (served.wanted) served.touch();
      else if (served.visitors === 0) served.close();
    }
  }

  async delete(address: SessionAddress): Promise<void> {
    if (!this.#slots.has(address.sessionId) && this.deletedLog(address)) return;
    await this.visit(address, (served) => {
      served.close();
      this.#keepClosed(address, served.log);
    });
  }

  /** The log of a session that its user or the app has closed, and that a reconnecting stream must not open again. */
  deletedLog({ sessionId, endUserId }: SessionAddress): EventLog | undefined {
    const deleted = this.#deleted.get(sessionId);
    return deleted?.endUserId === endUserId ? deleted.log : undefined;
  }

  async drain(options: BudgetOptions): Promise<DrainResult> {
    this.#opens.close();
    const open = this.#open();
    const turns = Promise.all(open.map(({ session }) => session.idle()));
    const isRunning = ({ status }: ServedSession): boolean => status === 'running';
    const outcome = open.some(isRunning) ? await new Budget(options).wait(turns) : 'settled';
    const interrupted = outcome === 'settled' ? [] : open.filter(isRunning).map(({ session }) => session.sessionId);
    await this.closeAll();
    return { status: outcome === 'settled' ? 'completed' : outcome, interrupted };
  }

  async settle(options: DrainOptions): Promise<Receipt> {
    await this.closeAll();
    return this.#cleanups.settle(options, this.#opens.drain(options));
  }

  /** Resolves when every stream has been given its last event, which waits for no turn. */
  async closeAll(): Promise<void> {
    this.#opens.close();
    const open = this.#open();
    for (const served of open) served.close();
    await Promise.all(open.map(({ ended }) => ended));
  }

  #keepClosed({ sessionId, endUserId }: SessionAddress, log: EventLog): void {
    this.#deleted.set(sessionId, { endUserId, log });
    if (this.#deleted.size > REMEMBERED_DELETES) this.#deleted.delete(this.#deleted.keys().next().value as string);
  }

  #open(): ServedSession[] {
    return [...this.#slots.values()].flatMap(({ served }) => served ?? []);
  }

  #slotFor(request: CreateSessionRequest): Slot {
    const { sessionId, endUserId } = request;
    const known = this.#slots.get(sessionId);
    // The app's `ownsSession` may leave the question to its hosts, which are not asked about an open session.
    if (known && known.endUserId !== endUserId) throw new Refusal('session_not_found');
    if (known) return known;
    this.admit();
    this.#requireRoom(endUserId);
    const slot: Slot = { endUserId, opened: this.#opens.include(`open ${sessionId}`, 'host', this.#create(request)) };
    this.#slots.set(sessionId, slot);
    return slot;
  }

  #requireRoom(endUserId: string): void {
    const { maxSessions, maxSessionsPerUser } = this.#settings;
    if (this.#slots.size >= maxSessions || this.#slots.size + this.#cleanups.size >= 2 * maxSessions) {
      throw new Refusal('too_many_requests', 'The server has no room for another session. Try again shortly.');
    }
    if (this.#slots.size < maxSessionsPerUser) return;
    if ([...this.#slots.values()].filter((slot) => slot.endUserId === endUserId).length >= maxSessionsPerUser) {
      throw new Refusal('too_many_requests', `You have ${maxSessionsPerUser} open sessions. Close one first.`);
    }
  }

  async #create({ mode, sessionId, endUserId }: CreateSessionRequest): Promise<ServedSession> {
    try {
      await this.#cleanups.makeWayFor(sessionId);
      this.admit();
      const session = await this.#settings.createSession({ mode, sessionId, endUserId });
      sessionRule(session, 'The result of startServer.createSession');
      if (session.sessionId !== sessionId || session.signal.aborted || this.#opens.closed) {
        this.#cleanups.add(session);
        this.admit();
        throw invalidOption('startServer.createSession', 'must give an open session with the sessionId it was given');
      }
      if (session.endUserId !== undefined && session.endUserId !== endUserId) await this.#refuseOwner(session, mode);
      const served = new ServedSession(session, mode, this.#settings);
      (this.#slots.get(sessionId) as Slot).served = served;
      const leave = (): void => {
        this.#slots.delete(sessionId);
        if (served.takenAway.aborted && !this.isStopping) this.#keepClosed({ sessionId, endUserId }, served.log);
        this.#cleanups.add(session);
      };
      // Bound to this context: the close may come from the session's own tool, inside which no drain is allowed.
      session.signal.addEventListener('abort', AsyncResource.bind(leave));
      return served;
    } catch (error) {
      this.#slots.delete(sessionId);
      throw error;
    }
  }

  /** Erasing or exporting the user would miss a session that is stored as someone else's, or as nobody's. */
  async #refuseOwner(session: Session, mode: CreateSessionRequest['mode']): Promise<never> {
    try {
      if (mode === 'fresh' && session.messages().length > 0) await session.rewind({ messageCount: 0 });
    } finally {
      this.#cleanups.add(session);
    }
    throw invalidOption('startServer.createSession', 'must open the session with the endUserId it was given');
  }
}
