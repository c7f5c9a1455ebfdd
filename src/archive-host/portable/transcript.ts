import type { ArchivedBlock, ArchivedMessage, ArchiveRecord, Attachment } from '../record.js';
import { artifactPathOf, visible } from './format.js';

// Whatever a person, a model or a tool has written goes inside a fence, where Markdown gives it no meaning.

export function transcriptHeading(sessionId: string, title: string | undefined): string {
  return `# Transcript\n\n${fenced(`Session: ${sessionId}${title === undefined ? '' : `\nTitle: ${title}`}`)}`;
}

/** `artifacts` holds the first attachment for each SHA-256, this record's included. */
export function transcriptOf(record: ArchiveRecord, artifacts: ReadonlyMap<string, Attachment>): string {
  const heading = `## Record ${record.sequence}, ${record.createdAt}: ${kindText(record)}\n\n`;
  return heading + messagesText(record.messages, artifacts);
}

function kindText({ recordKind, turnState, messageCount }: ArchiveRecord): string {
  switch (recordKind) {
    case 'turn':
      return `turn (${turnState})`;
    case 'projection':
      return 'the live history was replaced by this';
    case 'rewind':
      return `the live history was rewound (messages kept: ${messageCount})`;
  }
}

export function messagesText(messages: readonly ArchivedMessage[], artifacts: ReadonlyMap<string, Attachment>): string {
  let text = '';
  for (const { role, blocks } of messages) {
    for (const block of blocks) text += blockText(role === 'user' ? 'User' : 'Assistant', block, artifacts);
  }
  return text;
}

function blockText(speaker: string, block: ArchivedBlock, artifacts: ReadonlyMap<string, Attachment>): string {
  switch (block.t) {
    case 'text':
      return `**${speaker}**\n\n${fenced(block.text)}`;
    case 'thinking':
      return `**${speaker}, thinking**\n\n${fenced(block.text)}`;
    case 'tool_call':
      return `**Tool call**\n\n${fenced(`${block.name} ${JSON.stringify(block.args)}`)}`;
    case 'tool_result': {
      const tool = block.isError ? 'Tool error' : 'Tool result';
      const parts = typeof block.content === 'string' ? [{ t: 'text', text: block.content } as const] : block.content;
      return parts.map((part) => blockText(tool, part, artifacts)).join('');
    }
    case 'image': {
      const attachment = 'artifact' in block ? artifacts.get(block.artifact) : undefined;
      const image = attachment ? `![image](${artifactPathOf(attachment)})` : 'An image, kept in the JSON files.';
      return `**${speaker}**\n\n${image}\n\n`;
    }
    case 'file': {
      const attachment = 'artifact' in block ? artifacts.get(block.artifact) : undefined;
      const file = attachment ? `[A file](${artifactPathOf(attachment)}):` : 'A file, kept in the JSON files:';
      return `**${speaker}**\n\n${file}\n\n${fenced(block.name ? `${block.name} (${block.mime})` : block.mime)}`;
    }
    case 'opaque':
      return `**${speaker}**\n\nContent that only its provider can read, kept in the JSON files.\n\n`;
  }
}

/** The fence is longer than any run of backticks inside, so that nothing can close it early. */
function fenced(text: string): string {
  let fence = '```';
  if (text.includes(fence)) {
    for (const [run] of text.matchAll(/`{3,}/g)) if (run.length >= fence.length) fence = `${run}\``;
  }
  return `${fence}text\n${visible(text)}\n${fence}\n\n`;
}
