import type { Hosts } from '../../extensions/index.js';
import { TansrSdkError, type Message } from '../../index.js';
import { commonPrefix, type HeldSession } from '../shared/held-session.js';
import { readHistory } from '../shared/read-history.js';
import { withoutSession, withSession, withStoredSession, type Address } from '../shared/take-session.js';
import { Burst, type Change } from './burst.js';
import { Thread } from './thread.js';

interface Known {
  readonly sessionId: string;
  readonly history: readonly Message[];
  readonly thread: Thread;
}

/**
 * By the last of the messages that it holds. Those are frozen, and come back as the same objects only while nobody has
 * changed the session. So a thread can be neither stale nor outlast them.
 */
const known = new WeakMap<Message, Known>();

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
      return withStoredSession(this.#hosts, address, (held) => threadOf(address, this.#hold(held)));
    }
    const history = await readHistory(this.#hosts, address);
    return history && threadOf(address, history);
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

  async #write(address: Address, burst: Burst): Promise<void> {
    const write = (held: HeldSession): Promise<void> =>
      held.session.turn(async (turn) => {
        const before = this.#hold(held);
        const thread = threadOf(address, before);
        // From here on it runs ahead of those messages, and if the write fails, of the store.
        known.delete(before.at(-1) as Message);
        await burst.write(thread, turn);
        remember({ sessionId: address.sessionId, history: held.messages(), thread });
      });
    if (!burst.hasBeginning) await withStoredSession(this.#hosts, address, write);
    if (!burst.isOpen) return;
    if (!burst.hasBeginning) await this.refuseIfErased(address);
    await withSession(this.#hosts, address, write);
  }

  /** Gives the session's messages. */
  #hold({ session }: HeldSession): Message[] {
    const { sessionId, signal } = session;
    if (!this.#held.has(sessionId))
      signal.addEventListener('abort', () => this.#held.delete(sessionId), { once: true });
    if (!signal.aborted) this.#held.add(sessionId);
    return session.messages();
  }
}

function threadOf({ sessionId }: Address, history: readonly Message[]): Thread {
  const found = known.get(history.at(-1) as Message);
  const isSame = found?.sessionId === sessionId && found.history.length === history.length;
  if (isSame && commonPrefix(found.history, history, Object.is) === history.length) return found.thread;
  return remember({ sessionId, history, thread: new Thread(history.slice()) });
}

function remember(entry: Known): Thread {
  const last = entry.history.at(-1);
  // An app's own store may change its messages in place.
  if (last && Object.isFrozen(last)) known.set(last, entry);
  return entry.thread;
}

function notErased(code: TansrSdkError['code'], why: string): TansrSdkError {
  return new TansrSdkError(code, `The thread was not wholly erased: ${why}, and call deleteThread again.`);
}
