import type { Session } from '../../index.js';
import { count, note } from '../output.js';

/** Does what an entry asks for. Anything but a command is a prompt, even if it starts with a slash, as a path does. */
export async function obey(session: Session, entry: string): Promise<void> {
  const [, command, argument] = /^\/(rewind|compact)(?:\s+(.*))?$/s.exec(entry.trim()) ?? [];
  if (command === 'rewind') return rewind(session, argument);
  if (command === 'compact') return compact(session, argument);
  await session.run(entry);
}

async function rewind(session: Session, turns = '1'): Promise<void> {
  if (!/^[1-9]\d*$/.test(turns)) return note('Give the number of turns to take back, as in /rewind 2.');
  const starts = session
    .messages()
    .flatMap(({ role, blocks }, index) =>
      role === 'user' && !blocks.some(({ t }) => t === 'tool_result') ? [index] : [],
    );
  const messageCount = starts.at(-Number(turns));
  if (messageCount === undefined)
    return note(`Nothing was taken back: the history has ${count(starts.length, 'turn')}.`);
  await session.rewind({ messageCount });
  note(`Took back ${count(Number(turns), 'turn')}. What tools did is not undone.`);
}

async function compact(session: Session, instructions: string | undefined): Promise<void> {
  const { compacted } = await session.compact({ instructions });
  if (!compacted) note('Nothing was compacted.');
}
