import type { Json } from '../../input/json.js';
import { invalidOption, oneOf } from '../../input/options.js';
import { answersCall, type Message } from '../messages.js';
import { isSameJson } from './json-paths.js';
import { readPart, writePart } from './model-parts.js';
import { plainOf } from './plain-part.js';
import { annotated, optionsAt } from './remainder.js';
import {
  checked,
  entriesOf,
  joinSystem,
  OpenCalls,
  readContent,
  textAt,
  writeContent,
  type Fields,
  type ReadTranscript,
} from './transcript.js';

/** What a message's notes say of the `ModelMessage` that it was, where that was not the usual one. */
export type MessageForm = {
  /** Its content was a list, though a string would have done. */
  readonly isList?: true | undefined;
  /** Its other fields, and its role if the blocks do not tell. */
  readonly rest?: Json | undefined;
};

/** A system message, whose text is the next `length` characters of `system`. */
export type SystemSlice = { readonly length: number; readonly rest?: Json | undefined };

const checkRole = oneOf('system', 'user', 'assistant', 'tool');

/** Reads the AI SDK's `ModelMessage`s, so that `toModelMessages` gives them back. A part that has no block is `opaque`. */
export function fromModelMessages(list: readonly unknown[]): ReadTranscript {
  return readModelMessages(list, 'fromModelMessages');
}

export function readModelMessages(list: unknown, call: string): ReadTranscript {
  const system: string[] = [];
  const messages: Message[] = [];
  const calls = new OpenCalls();
  let slices: SystemSlice[] = [];
  const entries = entriesOf(list, call);
  for (const [index, [message, path]] of entries.entries()) {
    checkRole(message.role, `${path}.role`);
    if (message.role !== 'system') {
      messages.push(
        annotated(readMessage(message, path, calls), { systemBefore: slices.length > 0 ? slices : undefined }),
      );
      slices = [];
      continue;
    }
    const text = textAt(message.content, `${path}.content`);
    const rest = restOf(message, path, { role: 'system' });
    system.push(text);
    const isUsual = index === 0 && !rest && !entries.some(([other], at) => at > 0 && other.role === 'system');
    if (!isUsual) slices.push({ length: text.length, rest });
  }
  const last = slices.length > 0 ? messages.pop() : undefined;
  if (last) messages.push(annotated(last, { systemAfter: slices }));
  return { system: joinSystem(system), messages };
}

function readMessage(message: Fields, path: string, calls: OpenCalls): Message {
  const { role, content } = message;
  if (role === 'tool' && !Array.isArray(content)) {
    throw invalidOption(`${path}.content`, 'must be an array of tool results');
  }
  const blocks = readContent(content, `${path}.content`, (part, at) =>
    readPart(part, at, role === 'tool' ? calls : undefined),
  );
  if (role === 'assistant') calls.reply(blocks);
  const options = optionsAt(plainOf({ providerOptions: message.providerOptions }, path).json.providerOptions);
  const usualRole = role === 'assistant' ? role : blocks.some(answersCall) ? 'tool' : 'user';
  const fitsString = blocks.length < 2 && typeof writeContent(blocks.flatMap((it) => writePart(it) ?? [])) === 'string';
  const form: MessageForm = {
    isList: (Array.isArray(content) && fitsString) || undefined,
    rest: restOf(message, path, { role: usualRole, ...options }),
  };
  const read: Message = { role: role === 'assistant' ? role : 'user', blocks, ...options };
  return checked(annotated(read, { model: form.isList || form.rest ? form : undefined }), path);
}

/** The fields of `message`, other than its content, that are not as in `usual`. */
function restOf(message: Fields, path: string, usual: Fields): Json | undefined {
  const { json } = plainOf({ ...message, content: undefined }, path);
  const rest = Object.entries(json).filter(([name, value]) => !isSameJson(value, usual[name]));
  return rest.length > 0 ? (Object.fromEntries(rest) as Json) : undefined;
}
