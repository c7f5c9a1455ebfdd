import { expect, test } from '@jest/globals';
import { LONG_PROMPTS, SMALL_WINDOW, workspace, WRITE } from './workspace.js';

const TANSR_SERVE_TOKEN = 'a-secret-of-some-length';

async function serve({ start }, flags = []) {
  const command = start(['serve', '--port', '0', ...flags], { TANSR_SERVE_TOKEN });
  const [url] = /http:\S+/.exec(await command.until('stdout', '\n'));
  const call = (path, body, authorization = `Bearer ${TANSR_SERVE_TOKEN}`) =>
    fetch(new URL(`/v2/sessions${path}`, url), {
      headers: { authorization, 'content-type': 'application/json' },
      ...(body && { method: 'POST', body: JSON.stringify(body) }),
    });
  /** Starts a session, and reads its events up to `text`. */
  const converse = async (prompt, text) => {
    const { sessionId } = await (await call('', { prompt })).json();
    let events = '';
    for await (const chunk of (await call(`/${sessionId}/events`)).body.pipeThrough(new TextDecoderStream())) {
      if ((events += chunk).includes(text)) return sessionId;
    }
    throw new Error(`The events ended without "${text}": ${events}`);
  };
  return { ...command, url, call, converse };
}

test('serve listens on loopback, and answers only the bearer token', async () => {
  const place = await workspace();
  const { url, call } = await serve(place);
  expect(new URL(url).hostname).toBe('127.0.0.1');
  for (const wrong of ['', 'Bearer ', 'Bearer model-secret', `Bearer ${TANSR_SERVE_TOKEN}x`, TANSR_SERVE_TOKEN]) {
    expect((await call('', { prompt: 'hi' }, wrong)).status).toBe(401);
  }
  expect(place.requests).toEqual([]);
  expect((await call('', {}, `bearer ${TANSR_SERVE_TOKEN}`)).ok).toBe(true);
});

test('sessions share one MCP server, whose tools need a flag', async () => {
  const place = await workspace();
  const server = await serve(place, [...place.withNotes(), '--allow-tool', 'mcp__notes__env']);
  await server.converse(WRITE, 'did not give permission');
  await server.converse('call mcp__notes__env {"name":"TANSR_SERVE_TOKEN"}', 'Result: unset');
  expect(place.read('notes.txt')).toBe('');
  server.child.kill('SIGTERM');
  expect((await server.ended).code).toBe(0);
  expect(place.serversAlive()).toEqual([false]);
});

test('after SIGTERM new work is refused, a running turn finishes, and the next server resumes it', async () => {
  const place = await workspace();
  const first = await serve(place, ['--grace-ms', '50000']);
  const sessionId = await first.converse('hold', 'Half');
  first.child.kill('SIGTERM');
  await first.until('stderr', 'Stopping');
  expect((await first.call('', { prompt: 'late' })).status).toBe(503);
  place.held.open();
  expect((await first.ended).code).toBe(0);
  expect(await place.savedTexts(sessionId)).toEqual(['hold', 'Half and whole']);

  const second = await serve(place);
  expect((await second.call('', { resume: { sessionId } })).ok).toBe(true);
  expect(await (await second.call(`/${sessionId}/history`)).text()).toContain('Half and whole');
});

test('a turn that outlasts the grace is interrupted and saved', async () => {
  const place = await workspace();
  const server = await serve(place, ['--grace-ms', '0']);
  const sessionId = await server.converse('hold', 'Half');
  server.child.kill('SIGINT');
  expect(await server.ended).toMatchObject({ code: 0, stderr: expect.stringContaining('Interrupted 1 turn.') });
  expect(await place.savedTexts(sessionId)).toEqual(['hold', 'Half']);
});

test('a second signal ends the grace, and what was said is saved', async () => {
  const place = await workspace();
  const server = await serve(place, ['--grace-ms', '3600000']);
  const sessionId = await server.converse('hold', 'Half');
  server.child.kill('SIGINT');
  await server.until('stderr', 'Stopping');
  server.child.kill('SIGINT');
  expect((await server.ended).stderr).toContain('Interrupted 1 turn.');
  expect(await place.savedTexts(sessionId)).toEqual(['hold', 'Half']);
}, 15_000);

test('a port that is taken is a failure that says so', async () => {
  const place = await workspace();
  const { port } = new URL(place.baseUrl);
  const { code, stderr } = await place.start(['serve', '--port', port], { TANSR_SERVE_TOKEN }).ended;
  expect(code).not.toBe(0);
  expect(stderr).toContain('EADDRINUSE');
});

test('a session that outgrows the window is compacted by itself, and its stream says so', async () => {
  const { call } = await serve(await workspace(SMALL_WINDOW));
  const { sessionId } = await (await call('', {})).json();
  for (const prompt of LONG_PROMPTS) await call(`/${sessionId}/messages`, { prompt });
  let events = '';
  for await (const chunk of (await call(`/${sessionId}/events`)).body.pipeThrough(new TextDecoderStream())) {
    if ((events += chunk).match(/turn\.(completed|aborted)/g)?.length === LONG_PROMPTS.length) break;
  }
  expect(events).toMatch(/session\.warning.*history_summarized.*session\.compacted/s);
  expect(events).not.toContain('turn.aborted');
});
