import { checkOptions, identifier, nonEmptyText, required } from '../input/options.js';
import { Budget } from '../lifecycle/budget.js';
import type { Work } from '../lifecycle/ledger.js';
import type { DrainOptions, Receipt } from '../lifecycle/receipt.js';
import { Scope } from '../lifecycle/scope.js';
import type { OpenRequest } from '../host/host.js';
import { portsOf, registerPorts, type ActiveSession, type HostGroup } from '../session/hosts.js';
import type { Session } from '../session/session.js';

export interface ReserveRequest {
  readonly sessionId: string;
  /** What a receipt calls the work. */
  readonly name?: string;
}

/** Work that will write to a session, and holds no lease meanwhile. `shutdown` waits for it. */
export interface Reservation {
  /** Aborts when a shutdown has waited for most of its time: save what there is. */
  readonly overdue: AbortSignal;
  /** The handle's `open`, which a shutdown does not refuse until the reservation has ended or is forced. */
  open(request: Partial<OpenRequest>): Promise<Session>;
  end(): void;
  /** Ends it, and a shutdown that is waiting has `cause` in its receipt. */
  fail(cause: unknown): void;
}

type Open = (group: HostGroup, request: Partial<OpenRequest>) => Promise<Session>;

/** Of a shutdown's wait. The rest is for the last save. */
const PATIENCE_SHARE = 2 / 3;

export function reserve(hosts: HostGroup, request: ReserveRequest, open: Open): Reservation {
  checkOptions('reserve', request, { sessionId: required(identifier), name: nonEmptyText });
  const ports = portsOf(hosts);
  for (const port of ports) port.admit();

  const scope = new Scope();
  const work: Work = scope.begin(request.name ?? 'reserved work', 'background');
  const overdue = new AbortController();
  let latest: Session | undefined;

  const active: ActiveSession = {
    sessionId: request.sessionId,
    session: undefined,
    async closeAsync(options: DrainOptions): Promise<Receipt> {
      const budget = new Budget(options);
      const patience = new Budget({ timeoutMs: budget.remainingMs * PATIENCE_SHARE });
      const stop = patience.onSpent(() => overdue.abort());
      scope.close();
      const receipt = await scope.drain(options).finally(stop);
      // The shutdown does not know of a session that was opened after it began.
      if (scope.released) await latest?.closeAsync({ ...options, timeoutMs: budget.remainingMs });
      return receipt;
    },
  };
  for (const port of ports)
    scope.own({ name: `use of the ${port.kind}`, phase: 'host', release: port.countActive(active) });

  const admitting: HostGroup = { kind: 'hosts' };
  registerPorts(
    admitting,
    ports.map((port) => ({ ...port, admit: () => (scope.isQuiet() || scope.forced ? port.admit() : undefined) })),
  );
  return {
    overdue: overdue.signal,
    open: async (what) => (latest = await open(admitting, what)),
    end() {
      work.end();
      scope.close();
    },
    fail(cause) {
      work.fail(cause);
      scope.close();
    },
  };
}
