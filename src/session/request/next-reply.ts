import { isDeepStrictEqual } from 'node:util';
import type { Message } from '../../model/messages.js';
import { ModelError } from '../../model/model-error.js';
import type { Answer, TurnError } from '../answer.js';
import { askModel, type Asker, type Question } from '../ask-model.js';
import { merged, type Adjustment } from './adjustment.js';
import { mediaOf } from './media.js';
import { memoryOf } from './memory.js';
import { refusalMark } from './notes.js';
import { remediesFor, type Remedy } from './remedies.js';
import { shorten } from './shorten.js';
import { specsOf } from './tool-specs.js';
import { View } from './view.js';

/** Enough to halve the largest message down to a line, and to summarize besides. */
const MAX_SHORTENINGS = 24;

/**
 * The model's reply to the history, in the first form that it takes. The reply is not yet in the history; the mark of
 * a refused prompt is. It never rejects.
 */
export async function nextReply(asker: Asker, promptIndex: number): Promise<Answer> {
  const { agent, turnId } = asker;
  const memory = memoryOf(agent);
  const first = memory.view;
  const firstAnswer = await askModel(asker, questionOf(asker, first));
  const { answer, view, isPromptAtFault } = isFailure(firstAnswer)
    ? await tryOtherForms(asker, promptIndex, first, firstAnswer)
    : { answer: firstAnswer, view: first, isPromptAtFault: false };
  memory.keep(view, agent, turnId);
  if (answer.message) return { ...answer, message: memory.noted(answer.message) };

  const isFiltered = answer.stopReason === 'content_filter' || answer.error?.kind === 'content_filtered';
  if ((isPromptAtFault || isFiltered) && promptIndex === view.history.length - 1) {
    const isMediaAtFault = !isFiltered && mediaOf(view.history[promptIndex] as Message).length > 0;
    agent.history.add([refusalMark(isMediaAtFault ? 'media' : 'prompt')]);
    const message = `The prompt was refused. It stays in the history, but ${isMediaAtFault ? 'its images and files are' : 'it is'} not sent again.`;
    agent.events.emit({ type: 'session.warning', code: 'prompt_refused', message }, turnId);
  }
  return answer;
}

interface Outcome {
  readonly answer: Answer;
  /** The form to go on with. */
  readonly view: View;
  /** Whether it was refused with every form of the earlier history. */
  readonly isPromptAtFault: boolean;
}

async function tryOtherForms(asker: Asker, promptIndex: number, first: View, failure: Failure): Promise<Outcome> {
  const { history } = first;
  const remedies = new Map<string, Remedy[]>();
  const refused: Question[] = [];
  /** An overflow proves that these are needed. A remedy is only a guess, until a reply comes. */
  let shortened = first.adjustments;
  let remedy: Remedy = [];
  let view = first;
  let answer: Answer = failure;
  const viewWith = (more: readonly Adjustment[]): View => new View(merged(shortened, more), history);
  const giveUp = (isPromptAtFault: boolean): Outcome => ({ answer, view: first, isPromptAtFault });

  for (let shortenings = 0; isFailure(answer) && !asker.signal.aborted;) {
    const { error } = answer;
    if (error.kind === 'context_length_exceeded') {
      try {
        const step = shortenings < MAX_SHORTENINGS ? await shorten(asker, view, promptIndex) : [];
        if (!step?.length) return giveUp(step !== undefined);
        shortenings += 1;
        shortened = merged(shortened, step);
        view = viewWith(remedy);
      } catch (cause) {
        answer = { message: undefined, error: cause as TurnError };
        break;
      }
    } else {
      refused.push(questionOf(asker, view));
      const untried = remedies.get(error.kind) ?? remediesFor(error, first, promptIndex, asker.agent.tools.length > 0);
      remedies.set(error.kind, untried);
      const isNew = (it: Remedy): boolean => {
        const question = questionOf(asker, viewWith(it));
        return !refused.some((earlier) => isDeepStrictEqual(earlier, question));
      };
      const position = untried.findIndex(isNew);
      if (position < 0 && error instanceof ModelError && error.refused) return giveUp(true);
      if (position < 0) break;
      remedy = untried.splice(0, position + 1).at(-1) ?? [];
      view = viewWith(remedy);
    }
    answer = await askModel(asker, questionOf(asker, view));
  }
  if (answer.message || answer.stopReason) return { answer, view, isPromptAtFault: false };
  view = shortened === first.adjustments ? first : viewWith([]);
  return { answer: asker.signal.aborted ? { message: undefined } : answer, view, isPromptAtFault: false };
}

type Failure = Answer & { readonly error: TurnError };

/** Once a reply has begun, subscribers have seen it, and it is not asked for again. */
function isFailure(answer: Answer): answer is Failure {
  return answer.error !== undefined && answer.message === undefined;
}

function questionOf({ agent: { system, tools, maxTokens } }: Asker, view: View): Question {
  return { system, messages: view.messages, tools: specsOf(tools, view.has('schemas')), maxTokens, isStreamed: true };
}
