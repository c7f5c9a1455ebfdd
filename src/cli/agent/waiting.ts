import { setTimeout } from 'node:timers/promises';
import type { Hosts } from '../../extensions/index.js';
import type { PendingWork, Session } from '../../index.js';
import { note } from '../output.js';

/** Work that is over sooner is not worth a line. */
const QUIET_MS = 300;

/** Closing would abort the model's background tasks, so an orderly end lets them finish first. */
export async function awaitBackgroundTasks(session: Session, signal: AbortSignal): Promise<void> {
  const announce = announcer('Ctrl-C gives up.');
  for (let timeoutMs = 0; !signal.aborted; timeoutMs = QUIET_MS) {
    const { pendingWork } = await session.drain({ timeoutMs, signal });
    // A task's own work is listed too, as `task/work`.
    const tasks = pendingWork.filter(({ name, phase }) => phase === 'background' && !name.includes('/'));
    if (tasks.length === 0 || signal.aborted) return;
    announce(tasks);
  }
}

/** Says what the sessions are still doing for as long as `cleanup` takes. */
export async function narrateCleanup(cleanup: Promise<object>, hosts: Hosts, timeoutMs: number): Promise<void> {
  const announce = announcer(`This takes ${Math.ceil(timeoutMs / 1000)} s at most.`);
  while (!(await Promise.race([cleanup, setTimeout(QUIET_MS, false, { ref: false })]))) {
    const receipts = await Promise.all(hosts.sessions().map((session) => session.drain({ timeoutMs: 0 })));
    const pending = receipts.flatMap(({ pendingWork }) => pendingWork);
    announce(pending.length > 0 ? pending : [{ name: 'the MCP servers and hosts to close' }]);
  }
}

/** Speaks only of a change. */
function announcer(advice: string): (work: readonly Pick<PendingWork, 'name'>[]) => void {
  let shown: string | undefined;
  return (work) => {
    const names = [...new Set(work.map(({ name }) => name))].join(', ');
    if (names !== shown) note(`Waiting for ${names}. ${advice}`);
    shown = names;
  };
}
