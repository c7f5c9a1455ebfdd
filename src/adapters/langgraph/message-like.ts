import {
  AIMessage,
  AIMessageChunk,
  BaseMessage,
  ChatMessage,
  ChatMessageChunk,
  FunctionMessage,
  FunctionMessageChunk,
  HumanMessage,
  HumanMessageChunk,
  RemoveMessage,
  SystemMessage,
  SystemMessageChunk,
  ToolMessage,
  ToolMessageChunk,
} from '@langchain/core/messages';
import { isPlain } from './format.js';

/** A message of LangChain's, or one of the shorthands that it takes for one. */
export interface MessageLike {
  /** `undefined` for a shorthand. */
  readonly className: string | undefined;
  /** What is stored: the constructor's argument, or the shorthand. */
  readonly value: unknown;
  readonly role: string;
  readonly fields: Readonly<Record<string, unknown>>;
}

type MessageClass = new (fields: never) => BaseMessage;

const CLASSES = new Map<string, MessageClass>(
  Object.entries({
    AIMessage,
    AIMessageChunk,
    ChatMessage,
    ChatMessageChunk,
    FunctionMessage,
    FunctionMessageChunk,
    HumanMessage,
    HumanMessageChunk,
    RemoveMessage,
    SystemMessage,
    SystemMessageChunk,
    ToolMessage,
    ToolMessageChunk,
  }),
);
const ROLES = new Set<unknown>(['human', 'user', 'ai', 'assistant', 'system', 'developer', 'tool']);

/** A bare string and a `[role, content]` pair count only where messages are expected. */
export function asMessage(value: unknown, isExpected: boolean): MessageLike | undefined {
  if (typeof value === 'string') return isExpected ? shorthand(value, 'user', { content: value }) : undefined;
  if (Array.isArray(value)) {
    const [role, content] = value as unknown[];
    return isExpected && value.length === 2 && ROLES.has(role) ? shorthand(value, role, { content }) : undefined;
  }
  if (isPlain(value)) {
    const role = value.role ?? value.type;
    return ROLES.has(role) && 'content' in value ? shorthand(value, role, value) : undefined;
  }
  return BaseMessage.isInstance(value) ? ofInstance(value) : undefined;
}

export function construct(className: string, fields: unknown): BaseMessage {
  return new (CLASSES.get(className) as MessageClass)(fields as never);
}

function shorthand(value: unknown, role: unknown, fields: MessageLike['fields']): MessageLike {
  return { className: undefined, value, role: role as string, fields };
}

/** The fields that `toJSON` would give, at a small part of its cost. The class may be another copy of LangChain's. */
function ofInstance(message: BaseMessage): MessageLike | undefined {
  const className = (message.constructor as typeof BaseMessage).lc_name();
  if (!CLASSES.has(className)) return undefined;
  const fields: Record<string, unknown> = {};
  for (const key of Object.keys(message.lc_kwargs)) {
    const field: unknown = key in message ? Reflect.get(message, key) : message.lc_kwargs[key];
    if (field !== undefined) fields[key] = field;
  }
  // An id that was assigned later is not among the constructor's arguments.
  if (message.id !== undefined) fields.id = message.id;
  return { className, value: fields, role: message.type, fields };
}
