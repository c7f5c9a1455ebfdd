import type { Parts } from '../host/parts.js';
import { read, type Conversation, type ReadRequest } from '../operations/read.js';
import { redact, type RedactRequest, type RedactResult } from '../operations/redact.js';
import { search, type SearchHit, type SearchRequest } from '../operations/search.js';

export type { Conversation, ReadRequest, RedactRequest, RedactResult, SearchHit, SearchRequest };

export interface TextCalls {
  /** A session's row and messages, whether it is open or not. */
  read(request: ReadRequest): Promise<Conversation>;
  /** Finds a text, ignoring case, in compacted and rewound turns too. */
  search(request: SearchRequest): Promise<SearchHit[]>;
  /** Removes a text from every part of sessions that are not open, and records that. */
  redact(request: RedactRequest): Promise<RedactResult>;
}

export function textCalls(parts: Parts): TextCalls {
  return {
    read: (request) => read(parts, request),
    search: (request) => search(parts, request),
    redact: (request) => redact(parts, request),
  };
}
