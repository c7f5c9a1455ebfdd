import type { ToolSpec } from '../model/client.js';
import type { ToolContent } from '../model/messages.js';

/** Tells the session's subscribers what was left out or worked around. */
export type Warn = (code: string, message: string) => void;

/** A tool as the turn loop sees it, wherever it came from: the app, a skill, an MCP server or a sub-agent. */
export interface Tool extends ToolSpec {
  /** Runs without asking the user. */
  readonly readOnly: boolean;
  /** A rejection is answered to the model as an error result. */
  run(args: unknown, context: ToolContext): Promise<ToolOutput>;
}

export interface ToolContext {
  /** Aborts when the turn is interrupted or the session closes. */
  readonly signal: AbortSignal;
}

export interface ToolOutput {
  readonly content: ToolContent;
  readonly isError?: boolean;
}
