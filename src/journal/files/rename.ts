import fs from 'node:fs';
import { systemCodeOf } from '../../errors.js';

const MOST_ATTEMPTS = 20;
const PAUSE_MS = 5;

/**
 * For a file that is read in one go, such as a header. Windows refuses to replace it while another process is reading it.
 * The pause blocks, so that the caller cannot let go of its lock meanwhile.
 */
export function renamePastReaders(from: string, to: string): void {
  for (let attempt = 1; ; attempt += 1) {
    try {
      return fs.renameSync(from, to);
    } catch (error) {
      if (systemCodeOf(error) !== 'EPERM' || attempt === MOST_ATTEMPTS) throw error;
    }
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, PAUSE_MS);
  }
}
