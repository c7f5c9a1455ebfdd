import { exportSessions, type ExportRequest, type ExportStream } from '../archive-host/portable/export.js';
import { importSessions, type ImportRequest, type ImportResult } from '../archive-host/portable/import.js';
import type { Parts } from '../host/parts.js';
import { fork, type ForkRequest } from '../operations/fork.js';
import { repair, type RepairRequest, type RepairResult } from '../operations/repair.js';

export type { ExportResult, ExportStream } from '../archive-host/portable/export.js';
export type { ForkRequest } from '../operations/fork.js';
export type { RepairRequest, RepairResult } from '../operations/repair.js';

export interface TransferCalls {
  /** All that is held of the sessions, decrypted. Take the stream's `result` first, then read it to its end or destroy it. */
  export(request?: ExportRequest): Promise<ExportStream>;
  /** Takes an export or transcripts, and checks all before it stores any. When it resolves, the sessions are durable. */
  import(request: ImportRequest): Promise<ImportResult>;
  /** Saves what is intact of a damaged session as a new one. */
  repair(request: RepairRequest): Promise<RepairResult>;
  /** A new session with that much of another's history. */
  fork(request: ForkRequest): Promise<{ sessionId: string }>;
}

export function transferCalls(parts: Parts): TransferCalls {
  return {
    export: (request) => exportSessions(parts, 'export', request),
    import: (request) => importSessions(parts, 'import', request),
    repair: (request) => repair(parts, request),
    fork: (request) => fork(parts, request),
  };
}
