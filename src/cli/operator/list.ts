import type { SessionRow } from '../../extensions/index.js';
import { print, size, table } from '../output.js';
import { asOperator, type OperatorOptions } from './operator.js';

export interface ListOptions extends OperatorOptions {
  readonly state?: SessionRow['state'];
}

/** A column that is `undefined` in every row is left out. */
const COLUMNS: Record<string, (session: SessionRow) => string | undefined> = {
  SESSION: ({ sessionId }) => sessionId,
  SCOPE: ({ applicationScopeId }) => applicationScopeId,
  'END USER': ({ endUserId }) => endUserId ?? '-',
  STATE: ({ state }) => state,
  'LAST USED': ({ lastUsedAt }) => `${lastUsedAt.slice(0, 19)}Z`,
  SIZE: ({ sizeBytes }) => size(sizeBytes),
  'HELD IN': ({ heldIn }) => heldIn.toSorted().join(','),
  'OPEN IN': whereOpen,
};

export function list(options: ListOptions): Promise<void> {
  return asOperator(options, async (operator) => {
    const listed = await operator.hosts.list(operator.select());
    const sessions = listed.sessions.filter(({ state }) => state === (options.state ?? state));
    operator.noteMissing();
    print(options, options.json && sessions.map(toJson), () => {
      if (sessions.length === 0) return ['No sessions.'];
      const columns = Object.entries(COLUMNS).filter(([, cellOf]) => sessions.some(cellOf));
      const rows = sessions.map((session) => columns.map(([, cellOf]) => cellOf(session) ?? '-'));
      return table([columns.map(([name]) => name), ...rows]);
    });
  });
}

export function toJson({ meta: _meta, ...session }: SessionRow): object {
  const { applicationScopeId = null, endUserId = null, heldIn } = session;
  return { ...session, applicationScopeId, endUserId, heldIn: heldIn.toSorted() };
}

export function whereOpen({ openIn }: SessionRow): string | undefined {
  return openIn && `process ${openIn.pid} on ${openIn.hostname}`;
}
