import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The conversations that the service tests and the benchmarks replay. Each shows `name`, so that a result says which. */
export const transcripts = process.env.TANSR_TRANSCRIPTS
  ? { name: 'real transcripts', path: resolve(process.env.TANSR_TRANSCRIPTS) }
  : {
      name: 'the sample transcripts',
      path: fileURLToPath(new URL('../examples/main-job/sample.jsonl', import.meta.url)),
    };
