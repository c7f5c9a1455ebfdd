import type { ArchivedBlock, ArchivedMessage } from '../../extensions/index.js';
import { guarded } from '../../journal/faults.js';
import { archivedTurns } from '../archived-turns.js';
import { withData, type Data } from '../data.js';
import { usageError } from '../exit.js';
import { select, type HeldSession } from '../inventory.js';
import { authorizeOnStore, operatorOn, type OperatorOptions } from '../operator.js';
import { print, size, table } from '../output.js';
import { safeText } from '../terminal.js';

export interface ShowOptions extends OperatorOptions {
  readonly archive?: boolean;
}

interface Conversation {
  readonly title?: string;
  readonly createdAt?: string;
  /** Where `messages` are from. `null` if only the cache has the session, or a delete has begun. */
  readonly source: 'store' | 'archive' | null;
  readonly messages: readonly ArchivedMessage[];
}

export function show(id: string, options: ShowOptions): Promise<void> {
  return withData(options, { create: false }, async (data) => {
    if (options.archive && !data.archiveHost) throw usageError('--archive needs an archive, and there is none here.');
    const [session] = (await select(data, options, [id])) as [HeldSession];
    const conversation = await readConversation(data, session, options);
    print(options, { ...session, ...conversation }, () => [
      ...describe(session, conversation),
      ...conversation.messages.flatMap(linesOf),
    ]);
  });
}

async function readConversation(data: Data, session: HeldSession, options: ShowOptions): Promise<Conversation> {
  const { sessionId, state, heldIn } = session;
  if (state === 'deleting') return { source: null, messages: [] };
  if (!options.archive) await authorizeOnStore(data, options, 'read', sessionId);
  const record = options.archive ? null : await guarded('store', () => data.store.get(sessionId));
  if (record) {
    const { title, createdAt } = record.meta;
    return { title, createdAt, source: 'store', messages: record.messages };
  }
  if (!data.archiveHost || !heldIn.includes('archive')) return { source: null, messages: [] };
  return { source: 'archive', messages: await archivedTurns(data.archiveHost, sessionId, operatorOn(data, options)) };
}

function describe(session: HeldSession, { title, createdAt, source, messages }: Conversation): string[] {
  const facts = {
    Session: session.sessionId,
    Title: title,
    'End user': session.endUserId ?? '(anonymous)',
    State: session.state,
    Created: createdAt,
    'Last used': session.lastUsedAt,
    'Held in': `${session.heldIn.join(', ')} (${size(session.sizeBytes)})`,
    Messages: source ? `${messages.length}, from the ${source}` : 'not shown',
  };
  return table(Object.entries(facts).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])));
}

/** Indented, so that no stored text can pass for the start of another message. */
function linesOf({ role, blocks }: ArchivedMessage): string[] {
  const speaker = blocks.some((block) => block.t === 'tool_result') ? 'tool' : role;
  const lines = safeText(blocks.map(textFor).join('\n')).replaceAll('\t', '    ').split('\n');
  return ['', `${speaker}:`, ...lines.map((line) => `  ${line}`)];
}

function textFor(block: ArchivedBlock): string {
  switch (block.t) {
    case 'text':
      return block.text;
    case 'thinking':
      return `[thinking] ${block.text}`;
    case 'image':
      return `[image, ${block.mime}]`;
    case 'file':
      return `[file, ${block.mime}] ${block.name ?? ''}`;
    case 'tool_call':
      return `[call ${block.name}] ${JSON.stringify(block.args)}`;
    case 'tool_result': {
      const content = typeof block.content === 'string' ? block.content : block.content.map(textFor).join('\n');
      return `[${block.isError ? 'error' : 'result'}] ${content}`;
    }
    case 'opaque':
      return `[data for ${block.provider}]`;
  }
}
