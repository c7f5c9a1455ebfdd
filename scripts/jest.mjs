import { spawn } from 'node:child_process';
import { once } from 'node:events';

/** Runs the tests whose paths match, in one process, and tells whether they passed. */
export async function runJest(args, options) {
  const jest = ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning', 'node_modules/jest/bin/jest.js'];
  const [code] = await once(spawn(process.execPath, [...jest, '--runInBand', ...args], options), 'exit');
  return code === 0;
}
