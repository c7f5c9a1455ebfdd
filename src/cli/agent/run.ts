import { TansrSdkError, type AskUser, type SessionEvent, type TurnResult } from '../../index.js';
import { EXIT, usageError } from '../exit.js';
import { note } from '../output.js';
import { safeJson } from '../terminal.js';
import type { AgentOptions } from './assembly.js';
import { chosenSession, type SessionChoice } from './chosen-session.js';
import { runFrontEnd } from './command.js';
import { eventsShown, follow } from './follow.js';
import { isRefusal } from './refusal.js';
import { Transcript } from './transcript.js';
import { awaitBackgroundTasks } from './waiting.js';

export interface RunOptions extends AgentOptions, SessionChoice {
  readonly json?: boolean;
}

const MAX_PROMPT_BYTES = 32 * 2 ** 20;

/** One turn, for scripts. The exit code is 0 only if the turn completed, was not refused, and is saved. */
export async function run(argument: string, options: RunOptions): Promise<void> {
  const chosen = chosenSession(options);
  const prompt = argument === '-' ? await readStandardInput() : argument;
  if (prompt.trim() === '') throw usageError('The prompt is empty. Give some text.');
  const transcript = new Transcript();
  const show = options.json ? printJson : (event: SessionEvent): void => transcript.show(event);
  let turn: (TurnResult & { sessionId: string }) | undefined;

  await runFrontEnd(options, {
    async work(assembly, stop) {
      const session = await assembly.open({ ...chosen, askUser: refuse, signal: stop.signal });
      void follow(session, show);
      turn = { sessionId: session.sessionId, ...(await session.run(prompt)) };
      await eventsShown();
      if (turn.reason !== 'completed' || isRefusal(turn)) return stop.exitCode ?? EXIT.failed;
      await awaitBackgroundTasks(session, stop.signal);
      return stop.exitCode ?? EXIT.done;
    },
    ended({ status }) {
      if (!turn) return;
      const { sessionId, reason, stopReason, finalText, usage } = turn;
      const result = { sessionId, reason, stopReason, refused: isRefusal(turn), finalText, usage, cleanup: status };
      if (options.json) printJson({ type: 'result', ...result });
      else note(`Session ${sessionId}`);
    },
  });
}

const refuse: AskUser = async ({ name }) => {
  await eventsShown();
  note(`${name} is not read-only. To let it run, add --allow-tool ${name}, or --allow-tools.`);
  return 'deny' as const;
};

function printJson(value: object): void {
  process.stdout.write(`${safeJson(value)}\n`);
}

async function readStandardInput(): Promise<string> {
  const chunks: Buffer[] = [];
  let sizeBytes = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    sizeBytes += chunk.length;
    if (sizeBytes > MAX_PROMPT_BYTES)
      throw new TansrSdkError('limit_exceeded', 'The prompt is over 32 MiB. Send less.');
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}
