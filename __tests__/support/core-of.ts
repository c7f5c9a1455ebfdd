import { basesOf } from '../../src/host/registry.js';

/** A host's inside. */
export const coreOf = (host) => basesOf([host])[0];
