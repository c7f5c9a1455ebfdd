import { randomUUID } from 'node:crypto';
import { hasCode, TansrSdkError } from '../errors.js';
import { isDiskFull } from '../journal/faults.js';
import { together } from '../journal/files/disk.js';
import type { LogWriter } from '../journal/log-writer.js';
import { spentError, type Budget } from '../lifecycle/budget.js';
import { confirmDeletion } from '../platform/confirm-deletion.js';
import type { Owner } from '../store/ownership.js';
import type { HostCore } from './core.js';
import type { DeleteAuthorization } from './delete-request.js';
import type { FoundSession } from './found-session.js';
import { intentIn, type DeleteIntent } from './recorded.js';

/** One host's share in a decision. */
interface Share {
  readonly core: HostCore;
  readonly log: LogWriter;
  readonly intent: DeleteIntent;
  /** It may be in the backend's hands already, so no refusal can take it back. */
  readonly isPending: boolean;
}

/**
 * A delete over several parts, which happens in all or in none. It is recorded in each host, confirmed for each,
 * and only then erased. One confirmed record is the whole decision, and recovery finishes all that it names.
 */
export class Decision {
  readonly #shares: readonly Share[];
  /** The incarnation of the history that goes too. `undefined` if none does. */
  readonly #history: string | null | undefined;

  private constructor(shares: readonly Share[], history: string | null | undefined) {
    this.#shares = shares;
    this.#history = history;
  }

  static begin(logs: ReadonlyMap<HostCore, LogWriter>, found: FoundSession, history: boolean, caller: Owner): Decision {
    const hosts = [...logs.keys()].map(({ kind }) => kind);
    const incarnation = found.incarnationIn('store') ?? null;
    const shares = Array.from(logs, ([core, log]) => {
      const owner = found.ownerIn(core.kind) ?? caller;
      const { sessionId } = found;
      const intent = {
        sessionId,
        ...owner,
        hosts,
        history,
        incarnation,
        idempotencyKey: randomUUID(),
        confirmed: false,
      };
      // An intent that cannot be read may be confirmed, so it stays in place until this one is.
      return { core, log, intent, isPending: log.found?.intentDamaged ?? false };
    });
    return new Decision(shares, history ? incarnation : undefined);
  }

  /** What an earlier call began and these hosts have recorded, as far as it concerns them. */
  static pending(logs: ReadonlyMap<HostCore, LogWriter>): Decision | undefined {
    const recorded = [...logs.values()].flatMap((log) => intentIn(log.found) ?? []);
    if (recorded.length === 0) return undefined;
    const shares = [...logs].flatMap(([core, log]): Share[] => {
      const naming = recorded.filter(({ hosts }) => hosts?.includes(core.kind));
      const intent = intentIn(log.found) ?? naming[0];
      if (!intent) return [];
      const isOwn = intent === intentIn(log.found);
      const confirmed = intent.confirmed || naming.some((one) => one.confirmed);
      // A host that has finished its share may have been given a later session of that id since.
      const later = log.found?.header?.attributes.incarnation;
      if (!isOwn && later !== undefined && intent.incarnation !== null && later !== intent.incarnation) return [];
      const idempotencyKey = isOwn ? intent.idempotencyKey : `${intent.idempotencyKey}-${core.kind}`;
      return [{ core, log, intent: { ...intent, idempotencyKey, confirmed }, isPending: true }];
    });
    return new Decision(shares, recorded.find(({ history }) => history)?.incarnation);
  }

  get cores(): HostCore[] {
    return this.#shares.map(({ core }) => core);
  }

  /** Whether the history that was found is the one that is meant. A late finish spares a newer one. */
  takesHistory(found: FoundSession): boolean {
    return (
      this.#history !== undefined && (!found.holdings.store || this.#history === (found.incarnationIn('store') ?? null))
    );
  }

  /** The budget covers every step up to the last confirmation. An erase that has begun runs to its end. */
  async carryOut(asking: Asking, eraseHistory: () => Promise<void>): Promise<void> {
    await this.#confirm(asking);
    const unrecorded = this.#shares.filter(({ log, intent }) => !intent.confirmed || !intentIn(log.found)?.confirmed);
    await together(...unrecorded.map(({ log, intent }) => record(log, { ...intent, confirmed: true })));
    await eraseHistory();
    await together(
      ...this.#shares.map(async ({ core, log }) => {
        if (log.exists) await core.parts.eraseEntries?.(log);
        await log.remove();
      }),
    );
    // Only now: until every part is erased, each record stands for the others too.
    await together(...this.#shares.map(({ log }) => log.setIntent(undefined)));
  }

  async #confirm({ authorization: { token, fetchImpl } = {}, budget }: Asking): Promise<void> {
    const open = this.#shares.filter(({ intent }) => !intent.confirmed);
    if (open.length === 0) return;
    if (budget.spent) throw spentError('The delete', budget.spent);
    for (const { core } of open) await requireBackend(core);
    const asked = open.filter(({ core }) => core.baseUrl !== undefined);
    if (asked.length === 0) return;
    if (!token)
      throw new TansrSdkError('unauthorized', 'The backend must confirm this delete. Pass authorization.token.');

    const fresh = open.filter(({ isPending }) => !isPending);
    const unrecorded = new Set(fresh);
    const recordRest = (): Promise<void> =>
      together(
        ...Array.from(unrecorded, async (share) => (await record(share.log, share.intent)) && unrecorded.delete(share)),
      );
    try {
      await recordRest();
      for (const { core, intent } of asked) {
        const backend = { baseUrl: core.baseUrl as string, token, fetchImpl };
        await confirmDeletion(backend, { ...intent, kind: core.kind }, intent.idempotencyKey, budget);
      }
    } catch (error) {
      // The backend may have acted, so a disk that was full is tried once more.
      if (hasCode(error, 'delete_unconfirmed')) await recordRest();
      else await together(...fresh.map(({ log }) => log.setIntent(undefined)));
      throw error;
    }
  }
}

interface Asking {
  readonly authorization: DeleteAuthorization | undefined;
  readonly budget: Budget;
}

/** A host without the `baseUrl` cannot skip a backend that its medium has had. */
export async function requireBackend({ baseUrl, journal, kind }: HostCore): Promise<void> {
  if (baseUrl !== undefined || !(await journal.medium.openToRead()).document?.requiresConfirmation) return;
  throw new TansrSdkError(
    'authorization_not_configured',
    `Deletes from this ${kind} must be confirmed by the app's backend. Give the host its baseUrl.`,
  );
}

/**
 * Erasing is how a full disk is freed, so there it goes on unrecorded. Each part that a crash then leaves still names
 * its owner and its last use, so the same call finds it again.
 */
function record(log: LogWriter, intent: DeleteIntent): Promise<boolean> {
  return log.setIntent(intent).then(
    () => true,
    (error: unknown) => (isDiskFull(error) ? false : Promise.reject(error)),
  );
}
