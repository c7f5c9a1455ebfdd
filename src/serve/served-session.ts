import { sharedAbortController } from '../lifecycle/abort.js';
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
  /** The requests that are being answered from it. */
  visitors = 0;
  readonly #takenAway = sharedAbortController();
  readonly #firstAfterSeq: number;
  readonly #idleTimer: NodeJS.Timeout;
  #turns = 0;
  #isClosedByServer = false;

  constructor(session: Session, mode: CreateSessionRequest['mode'], { replayBytes, idleTimeoutMs }: Settings) {
    this.session = session;
    // Nothing records how far an earlier opening got, here or on another replica. The clock in microseconds is past it.
    this.#firstAfterSeq = mode === 'fresh' ? 0 : Date.now() * 1000;
    this.log = new EventLog(session.sessionId, this.#firstAfterSeq, replayBytes);
    this.#idleTimer = setTimeout(() => void this.#closeIfIdle(), idleTimeoutMs).unref();
    session.signal.addEventListener('abort', () => {
      if (!this.#isClosedByServer) this.#takenAway.abort();
    });
    this.ended = this.#record();
  }

  get status(): 'running' | 'idle' | 'closed' {
    if (this.session.signal.aborted || !this.wanted) return 'closed';
    return this.#turns > 0 ? 'running' : 'idle';
  }

  /** Aborts when anything but the server closes the session. That may be an erasure, so no more of its text is sent. */
  get takenAway(): AbortSignal {
    return this.#takenAway.signal;
  }

  close(): void {
    this.#isClosedByServer = true;
    this.session.close();
  }

  touch(): void {
    if (!this.session.signal.aborted) this.#idleTimer.refresh();
  }

  /** Resolves once the turn is queued. */
  async send(prompt: Prompt): Promise<void> {
    const turn = this.perform((session) => session.run(prompt));
    // A turn that could not be queued is rejected already. Any later failure is a `turn.error` event.
    await Promise.race([turn, Promise.resolve()]);
  }

  /** A turn, or what queues like one. The session counts as running until it ends. */
  perform<T>(start: (session: Session) => Promise<T>): Promise<T> {
    if (this.#turns >= MAX_TURNS) {
      throw new Refusal('too_many_requests', `The session has ${MAX_TURNS} unfinished turns. Wait for one to end.`);
    }
    const finish = (): void => {
      this.#turns -= 1;
      this.touch();
    };
    const work = start(this.session);
    this.#turns += 1;
    work.then(finish, finish);
    return work;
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
      if (event.type === 'turn.error' && event.code === 'lease_lost') this.close();
    }
    clearTimeout(this.#idleTimer);
    this.log.end({ dropWaiting: this.takenAway.aborted });
  }

  async #closeIfIdle(): Promise<void> {
    const { pendingWork } = await this.session.drain({ timeoutMs: 0 });
    if (pendingWork.length > 0 || this.log.readerCount > 0) this.touch();
    else this.close();
  }
}
