import { frozenJson } from '../input/json.js';
import { abortSignal, anything, boolean, callback, identifier, integer, invalidOption } from '../input/options.js';
import { listOf, oneOf, record, required, shape, text, type Rule, type Rules } from '../input/options.js';
import { mcpOptions, type McpOptions } from '../mcp/index.js';
import type { Message, ProviderOptions } from '../model/messages.js';
import { modelRules, type ModelOptions } from '../model/source.js';
import { sessionStore, type SessionStore, type StoredMeta } from '../store/session-store.js';
import { toolDefinition, type ToolDefinition } from '../tools/define-tool.js';
import { skillsOptions, type SkillsOptions } from '../tools/skills.js';
import type { AskUser } from './agent.js';
import type { HistoryCallback } from './history.js';
import { hostList, type HostList } from './hosts.js';
import { turnRules } from './turn-options.js';

/** What a session is, wherever it is kept. A host's `open` takes these as `session`. */
export interface SessionSettings extends ModelOptions {
  /** Stored with a new session, and used on resume unless another is given. Parts are joined by an empty line. */
  readonly system?: string | readonly { readonly text: string }[];
  /** The history of a new session. */
  readonly initialMessages?: readonly Message[];
  /** For a new session's record in the store. */
  readonly title?: string;
  /** For a new session's record in the store. Its `systemPrompt` stands in where `system` is not given. */
  readonly meta?: StoredMeta;
  readonly tools?: { readonly custom?: readonly ToolDefinition[]; readonly builtin?: readonly ('Task' | 'Recall')[] };
  /** Without it, only read-only tools run. */
  readonly permission?: { readonly askUser?: AskUser };
  readonly mcp?: McpOptions;
  readonly skills?: SkillsOptions;
  /** `false` makes asking for that feature an error. */
  readonly capabilities?: { readonly mcp?: boolean; readonly skills?: boolean };
  readonly hosts?: HostList;
  readonly onHistoryCommit?: HistoryCallback;
  /** The most model requests in one turn. Default 100. */
  readonly maxTurns?: number;
  /** The most tokens in one reply. Default: the provider's. */
  readonly maxTokens?: number;
  readonly temperature?: number;
  /** Settings for an AI SDK provider, by its name. */
  readonly providerOptions?: ProviderOptions;
  /** `'auto'`, the default, compacts when the model's window overflows. */
  readonly compact?: 'auto' | 'manual';
  /** Aborting it closes the session. */
  readonly signal?: AbortSignal;
}

export interface SessionOptions extends SessionSettings {
  /** Borrowed. Default: that of `resume`, or of the hosts. */
  readonly store?: SessionStore;
  /** For a new session. Default: a random one. */
  readonly sessionId?: string;
  readonly resume?: { readonly sessionId: string; readonly store?: SessionStore };
  readonly endUserId?: string;
  /** Passed to the hosts' `authorize`. */
  readonly authorization?: unknown;
}

const storedMeta: Rule = (value, path) => {
  record(value, path);
  if ('tansr' in (value as object)) throw invalidOption(`${path}.tansr`, 'is reserved. Use another name');
  frozenJson(value, path);
};

const systemParts = listOf(shape({ text: required(text) }));

export const settingsRules: Rules<SessionSettings> = {
  ...modelRules,
  system: (value, path) => (Array.isArray(value) ? systemParts : text)(value, path),
  initialMessages: anything, // Checked as they are copied.
  title: text,
  meta: storedMeta,
  tools: shape({ custom: listOf(toolDefinition), builtin: listOf(oneOf('Task', 'Recall')) }),
  permission: shape({ askUser: callback }),
  mcp: mcpOptions,
  skills: skillsOptions,
  capabilities: shape({ mcp: boolean, skills: boolean }),
  hosts: hostList,
  onHistoryCommit: callback,
  maxTurns: integer(1),
  maxTokens: integer(1),
  temperature: turnRules.temperature,
  providerOptions: turnRules.providerOptions,
  compact: oneOf('auto', 'manual'),
  signal: abortSignal,
};

export const sessionRules: Rules<SessionOptions> = {
  ...settingsRules,
  store: sessionStore,
  sessionId: identifier,
  resume: shape({ sessionId: required(identifier), store: sessionStore }),
  endUserId: identifier,
  authorization: anything,
};

/** The `system` option as the model gets it and the store keeps it. */
export function systemText(system: SessionSettings['system']): string | undefined {
  return typeof system === 'object' ? system.map((part) => part.text).join('\n\n') : system;
}
