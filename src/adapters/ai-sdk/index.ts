export {
  createChatStore,
  type ChatAddress,
  type ChatReply,
  type ChatStore,
  type ChatStoreOptions,
  type SaveChatRequest,
} from './chat-store.js';
