export { createDeleteAuthority, type DeleteAuthorityOptions, type DeletionClaim } from './delete-authority.js';
export type { CreateSessionRequest, ServerOptions } from './options.js';
export type { ServerEvent } from './event-log.js';
export type { DrainResult } from './sessions.js';
export { startServer, type Server, type StopOptions, type StopReceipt } from './start-server.js';
