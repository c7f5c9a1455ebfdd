import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { temporaryDirectory } from '../support/basics.js';
import { freePort } from '../support/services.mjs';

const node = (...args) => promisify(execFile)(process.execPath, args);
let server, baseUrl;

beforeAll(async () => {
  const model = process.env.TANSR_TEST_GGUF ?? join(temporaryDirectory(), 'tiny.gguf');
  if (!process.env.TANSR_TEST_GGUF) await node('scripts/tiny-model.mjs', model);
  const port = await freePort();
  baseUrl = `http://127.0.0.1:${port}`;
  const flags = `--host 127.0.0.1 --port ${port} -t 1 -np 1 -c 4096 --offline`.split(' ');
  server = spawn('llama-server', ['-m', model, ...flags], { stdio: 'ignore' });
  await once(server, 'spawn').catch((cause) => {
    throw new Error('llama-server is not on PATH. Install llama.cpp.', { cause });
  });
  while (!(await fetch(`${baseUrl}/health`).catch(() => undefined))?.ok) {
    if (server.exitCode !== null || server.signalCode) throw new Error('llama-server exited before it was ready.');
    await sleep(50);
  }
});

afterAll(async () => {
  if (server?.pid && server.kill('SIGKILL')) await once(server, 'exit');
});

test.each(['OpenAI', 'Anthropic'])('the server finds the earlier prompt cached after a restart: %s', async (route) => {
  const directory = temporaryDirectory();
  const turn = async (prompt) =>
    JSON.parse((await node('__tests__/fixtures/llama-turn.mjs', route, baseUrl, directory, prompt)).stdout);
  // Most of the prompt is history, so a match on the system prompt alone cannot pass.
  const first = await turn('Tell me about the sea. '.repeat(40));
  const second = await turn('And the sky?');
  expect(first.usage.cachedInputTokens ?? 0).toBeLessThan(first.usage.inputTokens * 0.1);
  expect(second).toMatchObject({ status: 'completed', provider: { hit: 'hit' } });
  expect(second.usage.cachedInputTokens).toBeGreaterThanOrEqual(first.usage.inputTokens * 0.9);
});

test('npm start talks to the endpoint that the environment names', async () => {
  const env = { ...process.env, TANSR_BASE_URL: baseUrl, TANSR_TOKEN: 'secret-token', TANSR_MODEL: 'tiny' };
  // Without `prestart`: the build is done, and other tests are reading it.
  const { stdout, stderr } = await promisify(execFile)('npm', ['start', '--ignore-scripts'], { env });
  expect(stdout).toMatch(/^turn +\w+ on tiny: /m);
  // A scripted model reports no cached tokens.
  expect(JSON.parse(/prompt cache: (\{.*\})$/m.exec(stdout)[1]).hit).toBe('hit');
  expect(stdout + stderr).not.toContain(env.TANSR_TOKEN);
});
