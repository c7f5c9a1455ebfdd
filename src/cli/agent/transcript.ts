import type { AbortReason, SessionEvent, ToolContent } from '../../index.js';
import { count, note } from '../output.js';
import { safeText } from '../terminal.js';

const SUMMARY_LENGTH = 160;

const ENDINGS: Record<AbortReason, string | undefined> = {
  interrupted: 'Interrupted.',
  closed: 'Interrupted.',
  max_turns: 'Stopped at the limit of model requests. Raise it with --max-turns.',
  model_error: undefined, // Its `turn.error` has said why.
};

const CUT_SHORT = new Map([
  ['max_tokens', "The reply was cut off at the model's limit."],
  ['content_filter', 'The model refused, or its content filter stopped the reply. This is not a whole answer.'],
]);

/** Shows a session to a person: the replies on standard output, and all else on standard error. */
export class Transcript {
  #isMidLine = false;

  show(event: SessionEvent): void {
    switch (event.type) {
      case 'msg.text.delta':
        return this.#write(event.text);
      case 'tool.proposed':
        return this.#note(`→ ${event.name} ${shorten(JSON.stringify(event.args))}`);
      case 'tool.failed':
        return this.#note(`✗ ${event.name}: ${shorten(textIn(event.content))}`);
      case 'turn.error':
        return this.#note(`${event.code}: ${event.message}`);
      case 'turn.aborted':
        return this.#note(ENDINGS[event.reason]);
      case 'turn.completed':
        return this.#note(CUT_SHORT.get(event.stopReason ?? ''));
      case 'session.warning':
        return this.#note(`Warning: ${event.message} [${event.code}]`);
      case 'session.compacted':
        return this.#note(`Replaced ${count(event.removedMessages, 'earlier message')} with a summary.`);
    }
  }

  endLine(): void {
    if (this.#isMidLine) this.#write('\n');
  }

  #note(text: string | undefined): void {
    this.endLine();
    if (text) note(text);
  }

  #write(text: string): void {
    if (text === '') return;
    // A file or another program gets the reply as it is.
    process.stdout.write(process.stdout.isTTY ? safeText(text) : text);
    this.#isMidLine = !text.endsWith('\n');
  }
}

function textIn(content: ToolContent): string {
  return typeof content === 'string'
    ? content
    : content.map((block) => (block.t === 'text' ? block.text : '')).join('');
}

function shorten(text: string): string {
  return text.length > SUMMARY_LENGTH ? `${text.slice(0, SUMMARY_LENGTH).toWellFormed()}…` : text;
}
