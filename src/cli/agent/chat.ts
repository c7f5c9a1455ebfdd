import type { Session, ToolCallBlock } from '../../index.js';
import { EXIT } from '../exit.js';
import { note } from '../output.js';
import { safeLine } from '../terminal.js';
import type { AgentOptions, Assembly, SessionRequest } from './assembly.js';
import { obey } from './chat-commands.js';
import { chosenSession, type SessionChoice } from './chosen-session.js';
import { runFrontEnd } from './command.js';
import { eventsShown, follow } from './follow.js';
import { hasCode } from './has-code.js';
import { Keyboard } from './keyboard.js';
import type { Stop } from './stop.js';
import { Transcript } from './transcript.js';
import { awaitBackgroundTasks } from './waiting.js';

export interface ChatOptions extends AgentOptions, SessionChoice {}

export async function chat(options: ChatOptions): Promise<void> {
  const chosen = chosenSession(options);
  let conversation: Chat | undefined;
  await runFrontEnd(options, {
    work(assembly, stop) {
      conversation = new Chat(stop);
      return conversation.hold(assembly, chosen);
    },
    ended({ status }) {
      const sessionId = conversation?.sessionId;
      if (sessionId) note(`${status === 'completed' ? 'Saved. ' : ''}To go on, add --resume ${sessionId}`);
    },
  });
}

class Chat {
  sessionId: string | undefined;
  readonly #stop: Stop;
  readonly #keyboard: Keyboard;
  readonly #transcript = new Transcript();
  readonly #alwaysAllowed = new Set<string>();
  #lastQuestion: Promise<unknown> = Promise.resolve();

  constructor(stop: Stop) {
    this.#stop = stop;
    this.#keyboard = new Keyboard(() => stop.receive('SIGINT'));
  }

  async hold(assembly: Assembly, request: SessionRequest): Promise<number> {
    const { signal } = this.#stop;
    try {
      const session = await assembly.open({ ...request, signal, askUser: (call, turn) => this.#permit(call, turn) });
      this.sessionId = session.sessionId;
      void follow(session, (event) => this.#transcript.show(event));
      const { length } = session.messages();
      note(
        `Session ${session.sessionId}${length > 0 ? `, resumed after ${length} messages` : ''}. Commands: /rewind, /compact, /exit.`,
      );

      for (;;) {
        this.#stop.onInterrupt = () => this.#keyboard.discard();
        const prompt = await this.#keyboard.read('> ', session.signal);
        if (prompt === undefined || prompt.trim() === '/exit') break;
        if (prompt.trim() !== '') await this.#takeTurn(session, prompt);
      }
      this.#stop.onInterrupt = undefined;
      if (session.signal.aborted && !signal.aborted) {
        this.sessionId = undefined;
        note('The session was closed from outside, as for an erasure.');
        return EXIT.failed;
      }
      await awaitBackgroundTasks(session, signal);
      return this.#stop.exitCode ?? EXIT.done;
    } finally {
      this.#keyboard.close();
    }
  }

  async #takeTurn(session: Session, prompt: string): Promise<void> {
    this.#stop.onInterrupt = () => {
      this.#stop.onInterrupt = undefined;
      this.#keyboard.discard();
      session.interrupt();
      return true;
    };
    try {
      await obey(session, prompt);
    } catch (error) {
      // A prompt that is too long, or a compaction that fails, should not cost the whole conversation.
      if (!hasCode(error, 'limit_exceeded', 'model_error', 'session_closed')) throw error;
      if (!session.signal.aborted) note(error.message);
    }
    await eventsShown();
  }

  #permit({ name, args }: ToolCallBlock, signal: AbortSignal): Promise<'allow' | 'deny'> {
    const decision = this.#lastQuestion.then(async () => {
      if (this.#alwaysAllowed.has(name)) return 'allow';
      await eventsShown();
      this.#transcript.endLine();
      // In full: what is cut from a summary could be the part that matters.
      const about = `${name} wants to run with ${JSON.stringify(args)}`;
      const entry = await this.#keyboard.ask(about, `Allow ${safeLine(name)}? [y]es, [N]o, [a]lways: `, signal);
      const answer = entry?.trim().toLowerCase() ?? '';
      if (['a', 'always'].includes(answer)) this.#alwaysAllowed.add(name);
      return ['y', 'yes', 'a', 'always'].includes(answer) ? 'allow' : 'deny';
    });
    this.#lastQuestion = decision.catch(() => {});
    return decision;
  }
}
