import { hasCode } from '../../errors.js';
import type { Session, ToolCallBlock } from '../../index.js';
import { Serial } from '../../lifecycle/serial.js';
import { EXIT } from '../exit.js';
import { note } from '../output.js';
import { safeLine } from '../terminal.js';
import type { AgentOptions, Assembly, SessionRequest } from './assembly.js';
import { chosenSession, type SessionChoice } from './chosen-session.js';
import { runFrontEnd } from './command.js';
import { eventsShown, follow } from './follow.js';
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
  readonly #questions = new Serial();
  readonly #alwaysAllowed = new Set<string>();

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
        `Session ${session.sessionId}${length > 0 ? `, resumed after ${length} messages` : ''}. Ctrl-D or /exit leaves.`,
      );

      for (;;) {
        this.#stop.onInterrupt = () => this.#keyboard.discard();
        const prompt = await this.#keyboard.read('> ', signal);
        if (prompt === undefined || prompt.trim() === '/exit') break;
        if (prompt.trim() !== '') await this.#takeTurn(session, prompt);
      }
      this.#stop.onInterrupt = undefined;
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
      await session.run(prompt);
    } catch (error) {
      // The turn never started. A prompt that is too long should not cost the whole conversation.
      if (!hasCode(error, 'limit_exceeded')) throw error;
      note(error.message);
    }
    await eventsShown();
  }

  #permit({ name, args }: ToolCallBlock, signal: AbortSignal): Promise<'allow' | 'deny'> {
    return this.#questions.run(undefined, async () => {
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
  }
}
