import type { Parts } from '../host/parts.js';
import { read, type Conversation, type ReadRequest } from '../operations/read.js';
import { search, type SearchHit, type SearchRequest } from '../operations/search.js';

export type { Conversation, ReadRequest, SearchHit, SearchRequest };

export interface TextCalls {
  /** A session's row and messages, whether it is open or not. */
  read(request: ReadRequest): Promise<Conversation>;
  /** Finds a text, ignoring case, in compacted and rewound turns too. */
  search(request: SearchRequest): Promise<SearchHit[]>;
}

export function textCalls(parts: Parts): TextCalls {
  return {
    read: (request) => read(parts, request),
    search: (request) => search(parts, request),
  };
}
