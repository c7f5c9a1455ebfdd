export { createPlatformNonchatClient } from './platform/nonchat-client.js';
export type { PlatformNonchatClient, PlatformNonchatOptions } from './platform/nonchat-client.js';
export { PlatformNonchatError } from './platform/nonchat-error.js';
export type { PlatformTask, TaskWait } from './platform/tasks.js';
export type { DeletionRequest } from './platform/confirm-deletion.js';

export { TansrSdkError, type ErrorCode } from './errors.js';
export type { Json } from './input/json.js';
export type { JournalStorage } from './journal/driver.js';
export type { KeyRotation } from './journal/rotate-key.js';
export type { KeyBytes, KeyProvider, KeySource } from './keys/key-source.js';
export { SdkLifecycleError, type Cleanup } from './lifecycle/lifecycle-error.js';
export type {
  CleanupEvidence,
  DrainOptions,
  Failure,
  PendingWork,
  Phase,
  Receipt,
  ReceiptStatus,
} from './lifecycle/receipt.js';
export type * from './model/client.js';
export type {
  Block,
  FileBlock,
  ImageBlock,
  Message,
  OpaqueBlock,
  ProviderOptions,
  TextBlock,
  ThinkingBlock,
  ToolCallBlock,
  ToolContent,
  ToolResultBlock,
} from './model/messages.js';
export type { ModelError } from './model/model-error.js';
export type { AskUser } from './session/agent.js';
export type { CompactOptions, CompactResult } from './session/compact.js';
export { createSession } from './session/create-session.js';
export type { AbortReason, SessionEvent } from './session/events.js';
export type { HistoryCallback, HistoryCommitMeta } from './session/history.js';
export type { HostGroup, HostList, SessionHost } from './session/hosts.js';
export type { SessionOptions, SessionSettings } from './session/options.js';
export type { Prompt } from './session/prompt.js';
export { query, type QueryOptions, type QueryResult } from './session/query.js';
export type { RewindOptions, RewindResult, Session } from './session/session.js';
export type { TurnError } from './session/answer.js';
export type { OwnLoop, OwnTurn } from './session/own-turn.js';
export type { OwnTurnOptions, TurnOptions } from './session/turn-options.js';
export type { TurnResult } from './session/turn.js';
export { createFileSessionStore, createSessionStore } from './store/create-store.js';
export type { FileSessionStore, FileSessionStoreOptions, SessionStoreOptions } from './store/create-store.js';
export type { JournalStore } from './store/journal-store.js';
export type * from './store/session-store.js';
export { fromModelMessages } from './model/transcripts/from-model-messages.js';
export { fromOpenAiMessages, toOpenAiMessages, type OpenAiMessage } from './model/transcripts/openai.js';
export { toModelMessages, type AiSdkMessage } from './model/transcripts/to-model-messages.js';
export { fromAnyMessages, type ConversationFormat } from './model/transcripts/any-format.js';
export { fromResponsesItems } from './model/transcripts/from-responses-items.js';
export { toResponsesItems, type ResponsesItem, type ResponsesOptions } from './model/transcripts/to-responses-items.js';
export { fromUiMessages, toUiMessages, type UiMessage } from './model/transcripts/ui-messages.js';
export type { Transcript } from './model/transcripts/transcript.js';
export type { AiSdkModel, ModelOptions, NamedModel } from './model/source.js';
export { defineTool, type ToolDefinition } from './tools/define-tool.js';
export { defineSkill, type Skill, type SkillsOptions } from './tools/skills.js';
export { createMcpHost, type McpHost, type McpOptions } from './mcp/index.js';
export type { McpHostOptions, McpServer } from './mcp/options.js';

// The Tansr SDK's names for the same things.
export type { Cleanup as SdkCleanupHandle } from './lifecycle/lifecycle-error.js';
export type { DrainOptions as SessionDrainOptions, Receipt as SessionDrainResult } from './lifecycle/receipt.js';
export type { SessionOptions as CreateSessionOptions } from './session/options.js';
export type { Session as AgentSession } from './session/session.js';
