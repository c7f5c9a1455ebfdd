export type { Hosts } from '../../extensions/index.js';
