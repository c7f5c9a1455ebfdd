export { createPlatformNonchatClient } from './platform/nonchat-client.js';
export type { PlatformNonchatClient, PlatformNonchatOptions } from './platform/nonchat-client.js';
export { PlatformNonchatError } from './platform/nonchat-error.js';
export type { DeletionRequest } from './platform/confirm-deletion.js';
