import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

/** Runs a script of the project, named from its root. `printed(text)` waits for output; `ended` gives all of it. */
export function runScript(path, args = [], options = {}) {
  const script = fileURLToPath(new URL(`../../${path}`, import.meta.url));
  const child = spawn(process.execPath, [script, ...args], { stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  const ended = once(child, 'close').then(([code, signal]) => ({ code, signal, ...output }));
  const printed = async (text) => {
    while (!output.stdout.includes(text)) {
      const result = await Promise.race([once(child.stdout, 'data'), ended]);
      if (!Array.isArray(result) && !output.stdout.includes(text)) throw new Error(`It ended early: ${output.stderr}`);
    }
  };
  return { child, ended, printed };
}
