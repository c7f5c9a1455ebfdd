import type { ArchivedMessage, ArchiveHost } from '../extensions/index.js';
import type { Operator } from './operator.js';

/** All that was said in a session, as the archive has it. */
export async function archivedTurns(
  host: ArchiveHost,
  sessionId: string,
  operator: Operator,
): Promise<ArchivedMessage[]> {
  const turns: (readonly ArchivedMessage[])[] = [];
  for (let afterSequence: string | null = null, isComplete = false; !isComplete;) {
    const page = await host.readArchiveRecords({ ...operator, sessionId, afterSequence });
    for (const record of page.records) if (record.recordKind === 'turn') turns.push(record.messages);
    ({ nextAfterSequence: afterSequence, complete: isComplete } = page);
  }
  return turns.flat();
}
