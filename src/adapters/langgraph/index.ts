export { createCheckpointer, type CheckpointerOptions } from './checkpointer.js';
