import type { Hosts } from '../../extensions/index.js';
import { TansrSdkError, type Session } from '../../index.js';
import type { HeldSession } from '../shared/held-session.js';
import { readHistory } from '../shared/read-history.js';
import { withoutSession, withSession, withStoredSession, type Address } from '../shared/take-session.js';
import { Burst, type Change } from './burst.js';
import { Thread } from './thread.js';

/** Lives as long as the session is held, so it can be neither stale nor outlast an erasure. */
const threadsBySession = new WeakMap<Session, Thread>();

/** Reads, changes and erases the sessions that hold threads. */
export class Threads {
  readonly #hosts: Hosts;
  /** The ids of the sessions that are still open from a call of ours. */
  readonly #held = new Set<string>();
  readonly #bursts = new Map<string, Burst>();

  constructor(hosts: Hosts) {
    this.#hosts = hosts;
  }

  /** `undefined` if there is no such session. It takes no lease, so it neither waits for a run elsewhere nor delays one. */
  async read(address: Address): Promise<Thread | undefined> {
    if (this.#held.has(address.sessionId)) {
      return withStoredSession(this.#hosts, address, (held) => this.#threadOf(held));
    }
    const history = await readHistory(this.#hosts, address);
    return history && new Thread(history.slice());
  }

  /** A user's sessions, latest first. Some may be chats of another kind, which have no checkpoints. */
  async addressesOf(endUserId: string | undefined): Promise<Address[]> {
    const { sessions } = await this.#hosts.list({ endUserId });
    return sessions.map(({ sessionId }) => ({ sessionId, endUserId }));
  }

  /** Resolves when the change is durable. Changes that overlap share a commit. */
  change(address: Address, change: Change): Promise<void> {
    const latest = this.#bursts.get(address.sessionId);
    if (latest?.isOpen && latest.endUserId === address.endUserId) return latest.add(change);
    const burst = new Burst(address.endUserId);
    const saved = burst.add(change);
    this.#bursts.set(address.sessionId, burst);
    void this.#write(address, burst)
      .catch((error: unknown) => burst.fail(error))
      .finally(() => this.#bursts.get(address.sessionId) === burst && this.#bursts.delete(address.sessionId));
    return saved;
  }

  /** Without `endUserId`, whoever's it is. */
  async erase({ sessionId, endUserId }: Address): Promise<void> {
    this.#bursts.delete(sessionId);
    const sessionIds = [sessionId];
    const { complete, held, busy, failed } = await withoutSession(this.#hosts, sessionId, async () => {
      const result = await this.#hosts.erase({ sessionIds, endUserId });
      // `deleteThread` has no config that could name the owner.
      const isAUsers = endUserId === undefined && result.failed[0]?.code === 'forbidden';
      return isAUsers ? this.#hosts.erase({ sessionIds, all: true }) : result;
    });
    if (complete) return;
    const [failure] = failed;
    if (failure) throw new TansrSdkError(failure.code, `The thread was not erased. ${failure.message}`);
    if (held.length > 0) throw notErased('legal_hold', 'it is under a legal hold. Lift the hold');
    if (busy.length > 0) throw notErased('session_busy', 'it is still open elsewhere. Stop that run');
    throw notErased('part_missing', 'a part that may hold it was not given to createHosts. Add that part');
  }

  /** A run that outlives its thread has the whole conversation in memory, and would store it again. */
  async refuseIfErased({ sessionId, endUserId }: Address): Promise<void> {
    if ((await this.#hosts.erasures({ sessionId, endUserId })).length === 0) return;
    throw new TansrSdkError(
      'session_erased',
      'The thread was erased while this run was going, and is not brought back. A new run starts it afresh.',
    );
  }

  /** If a write fails, the session is released, and with it the thread that has run ahead of the store. */
  async #write(address: Address, burst: Burst): Promise<void> {
    const write = (held: HeldSession): Promise<void> =>
      held.session.turn((turn) => burst.write(this.#threadOf(held), turn));
    if (!burst.hasBeginning) await withStoredSession(this.#hosts, address, write);
    if (!burst.isOpen) return;
    if (!burst.hasBeginning) await this.refuseIfErased(address);
    await withSession(this.#hosts, address, write);
  }

  #threadOf({ session }: HeldSession): Thread {
    const known = threadsBySession.get(session);
    if (known) return known;
    const thread = new Thread(session.messages());
    threadsBySession.set(session, thread);
    this.#held.add(session.sessionId);
    session.signal.addEventListener('abort', () => this.#held.delete(session.sessionId), { once: true });
    return thread;
  }
}

function notErased(code: TansrSdkError['code'], why: string): TansrSdkError {
  return new TansrSdkError(code, `The thread was not wholly erased: ${why}, and call deleteThread again.`);
}
