import { isDeepStrictEqual } from 'node:util';
import type { Message } from '../../model/messages.js';
import { ModelError } from '../../model/model-error.js';
import type { Answer, TurnError } from '../answer.js';
import { askModel, type Asker, type Question } from '../ask-model.js';
import { merged, type Adjustment } from './adjustment.js';
import { mediaOf } from './media.js';
import { memoryOf } from './memory.js';
import { refusalMark } from './notes.js';
import { said } from './plain-text.js';
import { remediesFor, type Remedy } from './remedies.js';
import { shorten } from './shorten.js';
import { specsOf } from './tool-specs.js';
import { View } from './view.js';

/** Enough to halve the largest message down to a line, and to summarize besides. */
const MAX_SHORTENINGS = 24;
/** No provider refuses this for what it says. */
const HARMLESS = [said('user', 'Reply with OK.')];

/**
 * The model's reply to the history, in the first form that it takes. The reply is not yet in the history; the mark of
 * a refused prompt is. It never rejects.
 */
export async function nextReply(asker: Asker, promptIndex: number): Promise<Answer> {
  const { agent, turnId } = asker;
  const memory = memoryOf(agent);
  const first = memory.view;
  const firstAnswer = await askModel(asker, questionOf(asker, first));
  const {
    answer,
    view,
    sent = view,
    isPromptAtFault,
  }: Outcome = isFailure(firstAnswer)
    ? await tryOtherForms(asker, promptIndex, first, firstAnswer)
    : { answer: firstAnswer, view: first, isPromptAtFault: false };
  memory.keep(view, sent, agent, turnId);
  if (answer.message) return { ...answer, message: memory.noted(answer.message, asker.storesSummary ?? false) };

  const isFiltered = answer.stopReason === 'content_filter' || isFilter(answer.error);
  if ((isPromptAtFault || isFiltered) && promptIndex === view.history.length - 1) {
    const isMediaAtFault = !isFiltered && mediaOf(view.history[promptIndex] as Message).length > 0;
    // Another model may have vision, or a larger window.
    agent.history.add([refusalMark(isMediaAtFault ? 'media' : 'prompt', isFiltered ? undefined : agent.model)]);
    const message = `The prompt was refused. It stays in the history, but ${isMediaAtFault ? 'its images and files are' : 'it is'} not sent ${isFiltered ? '' : 'to this model '}again.`;
    agent.events.emit({ type: 'session.warning', code: 'prompt_refused', message }, turnId);
  }
  return answer;
}

interface Outcome {
  readonly answer: Answer;
  /** The form to go on with. */
  readonly view: View;
  /** The form that was answered, if that is not to be kept. */
  readonly sent?: View;
  /** Whether it was refused with every form of the earlier history, by a model that takes another prompt. */
  readonly isPromptAtFault: boolean;
}

async function tryOtherForms(asker: Asker, promptIndex: number, first: View, failure: Failure): Promise<Outcome> {
  const { history } = first;
  const remedies = new Map<string, Remedy[]>();
  const refused: Question[] = [];
  /** An overflow proves that these are needed. A remedy is only a guess, until a reply comes. */
  let shortened = first.adjustments;
  let remedy: Remedy = [];
  let remedied = failure.error;
  let view = first;
  let answer: Answer = failure;
  const viewWith = (more: readonly Adjustment[]): View => new View(asker.agent.model, merged(shortened, more), history);
  const withoutRemedy = (): View => (shortened === first.adjustments ? first : viewWith([]));
  const giveUp = async (isPromptSuspect: boolean): Promise<Outcome> => {
    const isAwaitingReply = promptIndex === history.length - 1;
    const isPromptAtFault = isPromptSuspect && isAwaitingReply && (await takesAnotherPrompt(asker, view));
    return { answer: asker.signal.aborted ? { message: undefined } : answer, view: first, isPromptAtFault };
  };

  for (let shortenings = 0; isFailure(answer) && !asker.signal.aborted;) {
    const { error } = answer;
    if (error.kind === 'context_length_exceeded') {
      try {
        const step = shortenings < MAX_SHORTENINGS ? await shorten(asker, view, promptIndex) : [];
        if (!step?.length) return giveUp(step !== undefined);
        shortenings += 1;
        shortened = merged(shortened, step);
        const { messages } = view;
        view = viewWith(remedy);
        if (isDeepStrictEqual(view.messages, messages)) return giveUp(true);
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
      if (position < 0 && error instanceof ModelError && error.refused) return giveUp(!isFilter(error));
      if (position < 0) break;
      remedied = error;
      remedy = untried.splice(0, position + 1).at(-1) ?? [];
      view = viewWith(remedy);
    }
    answer = await askModel(asker, questionOf(asker, view));
  }
  const plain = withoutRemedy();
  if (!answer.message && !answer.stopReason) {
    return { answer: asker.signal.aborted ? { message: undefined } : answer, view: plain, isPromptAtFault: false };
  }
  const isKept = isSafeToKeep(remedy, remedied) || (await failsAgain(asker, plain, remedied));
  return { answer, view: isKept ? view : plain, sent: view, isPromptAtFault: false };
}

/** A wrong setting, system prompt or tool is refused just as a wrong prompt is, but with any prompt. */
async function takesAnotherPrompt(asker: Asker, view: View): Promise<boolean> {
  const { error } = await askModel(asker, { ...questionOf(asker, view), messages: HARMLESS, isTrial: true });
  return !error && !asker.signal.aborted;
}

/**
 * Strict ids lose nothing, the reply's own signature is bound to a history without the older ones, and what a filter
 * refuses is not to be sent again.
 */
function isSafeToKeep(remedy: Remedy, remedied: TurnError): boolean {
  return isFilter(remedied) || remedy.every(({ kind }) => kind === 'strict' || kind === 'signatures');
}

/** A reply does not prove that the remedy helped: the endpoint may have recovered meanwhile. */
async function failsAgain(asker: Asker, view: View, remedied: TurnError): Promise<boolean> {
  const { error } = await askModel(asker, { ...questionOf(asker, view), isTrial: true });
  return error?.kind === remedied.kind || (error instanceof ModelError && error.refused);
}

function isFilter(error: TurnError | undefined): boolean {
  return error?.kind === 'content_filtered';
}

type Failure = Answer & { readonly error: TurnError };

/** Once a reply has begun, subscribers have seen it, and it is not asked for again. */
function isFailure(answer: Answer): answer is Failure {
  return answer.error !== undefined && answer.message === undefined;
}

function questionOf({ agent: { system, tools, maxTokens } }: Asker, view: View): Question {
  return { system, messages: view.messages, tools: specsOf(tools, view.has('schemas')), maxTokens, isStreamed: true };
}
