import type { LedgerEntry, LedgerKind } from '../../extensions/index.js';
import { count, facts, print } from '../output.js';
import { asOperator, type OperatorOptions } from './operator.js';
import { nameParts } from './outcome.js';

export interface ErasuresOptions extends OperatorOptions {
  readonly session?: string;
}

const KINDS: Record<LedgerKind, string> = {
  erasure: 'Erasure',
  delete: 'Delete',
  redaction: 'Redaction',
  hold: 'Legal hold placed',
  hold_lifted: 'Legal hold lifted',
};

const OUT_OF_REACH = [
  'An erasure destroys the sessions and their data keys. It does not reach:',
  '  - backups and file system snapshots, until `tansr-hosts copy` has carried it there;',
  "  - disk blocks, which are not overwritten, and PostgreSQL's write-ahead log;",
  '  - exports that were made earlier;',
  "  - what the model's provider, MCP servers and the app itself have kept, such as logs.",
  "An old copy of sealed data can be read with the app's key of that time, until that key is rotated and destroyed.",
];

export function erasures(options: ErasuresOptions): Promise<void> {
  const { endUser: endUserId, session: sessionId } = options;
  return asOperator(options, async (operator) => {
    const { hosts, authorized, applicationScopeId } = operator;
    const entries = await hosts.erasures({ ...authorized, applicationScopeId, endUserId, sessionId });
    operator.noteMissing();
    // An old entry alone would pass for proof that nothing is stored, though the person may have come back.
    const isAboutOne = !options.json && (endUserId ?? sessionId) !== undefined;
    const stored = isAboutOne && (await hosts.list(operator.select(sessionId === undefined ? [] : [sessionId])));
    print(options, entries, () => [
      ...facts({
        'End user': endUserId,
        Session: sessionId,
        Scope: applicationScopeId === null ? '(default)' : applicationScopeId,
        'As of': new Date().toISOString(),
        'Stored now': stored ? count(stored.sessions.length, 'session') : undefined,
        Entries: String(entries.length),
      }),
      ...entries.flatMap(describe),
      ...(entries.some(({ kind }) => !kind.startsWith('hold')) ? ['', ...OUT_OF_REACH] : []),
    ]);
  });
}

function describe({ sequence, at, kind, reason, parts, sessionCount, complete, digest }: LedgerEntry): string[] {
  const details = facts({
    When: at,
    Why: reason ?? '(no reason was given)',
    Parts: nameParts(parts),
    Sessions: String(sessionCount),
    Complete: complete === undefined ? undefined : complete ? 'yes' : 'no: something was left',
    Digest: digest,
  });
  return ['', `${sequence}. ${KINDS[kind]}`, ...details.map((line) => `  ${line}`)];
}
