// LangGraph's published suite, which is written for vitest. scripts/validate-checkpointer.mjs runs it.
import { randomBytes } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { deltaChannelHistoryTests, validate } from '@langchain/langgraph-checkpoint-validation';
import { createHosts } from '../../src/extensions/index.ts';
import { createCheckpointer } from '../../src/adapters/langgraph/index.ts';

const made = new Map();

const initializer = {
  checkpointerName: '@tansr/sdk/langgraph',
  async createCheckpointer() {
    const directory = await mkdtemp(join(tmpdir(), 'tansr-checkpointer-'));
    const hosts = createHosts({ directory, key: { id: 'test', bytes: randomBytes(32) }, authorize: () => true });
    const checkpointer = createCheckpointer(hosts);
    made.set(checkpointer, { hosts, directory });
    return checkpointer;
  },
  async destroyCheckpointer(checkpointer) {
    const { hosts, directory } = made.get(checkpointer);
    await hosts[Symbol.asyncDispose]();
    await rm(directory, { recursive: true });
  },
};

validate(initializer);
// These are published beside the suite, and are not part of `validate`.
deltaChannelHistoryTests(initializer);
