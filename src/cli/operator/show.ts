import type { ArchivedBlock, ArchivedMessage, Conversation } from '../../extensions/index.js';
import { facts, print, size } from '../output.js';
import { safeText } from '../terminal.js';
import { toJson, whereOpen } from './list.js';
import { asOperator, type OperatorOptions } from './operator.js';

export interface ShowOptions extends OperatorOptions {
  readonly archive?: boolean;
}

export function show(sessionId: string, options: ShowOptions): Promise<void> {
  return asOperator(options, async (operator) => {
    const { hosts, authorized, all } = operator;
    await operator.find([sessionId]);
    const conversation = await hosts.read({ ...authorized, all, sessionId, archive: options.archive });
    operator.noteMissing();
    print(options, toJson(conversation), () => [...describe(conversation), ...conversation.messages.flatMap(linesOf)]);
  });
}

function describe(session: Conversation): string[] {
  return facts({
    Session: session.sessionId,
    Title: session.title,
    Scope: session.applicationScopeId,
    'End user': session.endUserId ?? '(anonymous)',
    State: session.state,
    'Open in': whereOpen(session),
    Created: session.createdAt,
    'Last used': session.lastUsedAt,
    'Held in': `${session.heldIn.toSorted().join(', ')} (${size(session.sizeBytes)})`,
    Messages: session.source ? `${session.messages.length}, from the ${session.source}` : 'not shown',
  });
}

/** Indented, so that no stored text can pass for the start of another message. */
function linesOf({ role, blocks }: ArchivedMessage): string[] {
  // A framework's adapter keeps its own state in such a message.
  if (blocks.length === 0) return [];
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
