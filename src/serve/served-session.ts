import type { Prompt } from '../session/prompt.js';
import type { Session } from '../session/session.js';
import { EventLog, type Reader } from './event-log.js';
import type { CreateSessionRequest, Settings } from './options.js';
import { Refusal } from './refusal.js';

const MAX_TURNS = 32;
const MAX_STREAMS = 16;

/** An open session as the server holds it: its events, its turns, and the clock that closes it when idle. */
export class ServedSession {
  readonly session: Session;
  readonly log: EventLog;
  /** Resolves when the session's last event has gone to the readers. */
  readonly ended: Promise<void>;
  /** False while it is open only to answer a question. */
  wanted = false;
  readonly #firstAfterSeq: number;
  readonly #idleTimer: NodeJS.Timeout;
  #turns = 0;

  constructor(session: Session, mode: CreateSessionRequest['mode'], { replayBytes, idleTimeoutMs }: Settings) {
    this.session = session;
    // Nothing records how far an earlier opening got, here or on another replica. The clock in microseconds is past it.
    this.#firstAfterSeq = mode === 'fresh' ? 0 : Date.now() * 1000;
    this.log = new EventLog(session.sessionId, this.#firstAfterSeq, replayBytes);
    this.#idleTimer = setTimeout(() => void this.#closeIfIdle(), idleTimeoutMs).unref();
    this.ended = this.#record();
  }

  get status(): 'running' | 'idle' | 'closed' {
    if (this.session.signal.aborted || !this.wanted) return 'closed';
    return this.#turns > 0 ? 'running' : 'idle';
  }

  touch(): void {
    if (!this.session.signal.aborted) this.#idleTimer.refresh();
  }

  /** Resolves once the turn is queued. */
  async send(prompt: Prompt): Promise<void> {
    if (this.#turns >= MAX_TURNS) {
      throw new Refusal('too_many_requests', `The session has ${MAX_TURNS} unfinished turns. Wait for one to end.`);
    }
    const finish = (): void => {
      this.#turns -= 1;
      this.touch();
    };
    this.#turns += 1;
    const turn = this.session.run(prompt);
    turn.then(finish, finish);
    // A turn that could not be queued is rejected already. Any later failure is a `turn.error` event.
    await Promise.race([turn, Promise.resolve()]);
  }

  admitReader(): void {
    if (this.log.readerCount < MAX_STREAMS) return;
    throw new Refusal('too_many_requests', `The session has ${MAX_STREAMS} event streams. Close one first.`);
  }

  /** Without `afterSeq`, from the start of this opening. Returns what stops it. */
  follow(reader: Reader, afterSeq: number = this.#firstAfterSeq): () => void {
    const unfollow = this.log.follow(reader, afterSeq);
    return () => {
      unfollow();
      this.touch();
    };
  }

  async #record(): Promise<void> {
    for await (const event of this.session.events) {
      this.log.add(event);
      // Another replica has the session now. Staying open would accept turns that can never be saved.
      if (event.type === 'turn.error' && event.code === 'lease_lost') this.session.close();
    }
    clearTimeout(this.#idleTimer);
    this.log.end();
  }

  async #closeIfIdle(): Promise<void> {
    const { pendingWork } = await this.session.drain({ timeoutMs: 0 });
    if (pendingWork.length > 0 || this.log.readerCount > 0) this.touch();
    else this.session.close();
  }
}
