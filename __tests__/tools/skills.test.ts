import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { createSession, defineSkill, query } from '../../src/index.js';
import { temporaryDirectory } from '../support/basics.js';
import { toolSession } from '../support/mcp.js';
import { echo, outcomeOf } from '../support/world.js';

function skillsWith(content) {
  const dir = temporaryDirectory();
  mkdirSync(join(dir, 'tea'));
  writeFileSync(join(dir, '.DS_Store'), '');
  writeFileSync(join(dir, 'tea', 'SKILL.md'), content);
  return { dirs: [dir] };
}

const CLEAN = '---\ndescription: Makes tea\n---\nBoil water.\nPour.\n';

test.each([
  ['clean', CLEAN],
  ['with a BOM and CRLF', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['with blank lines around, and spaces after the dashes', `\n${CLEAN.replaceAll('---', '--- ')}\n\n`],
])('the model sees the description of a skill saved %s, and loads its body on demand', async (_, content) => {
  const custom = [defineSkill({ name: 'coffee', description: 'Makes coffee', body: 'Grind.' })];
  const { session, client, call } = await toolSession({ skills: { ...skillsWith(content), custom } });
  expect((await call('Skill', { name: 'tea' })).content).toBe('Boil water.\nPour.');
  expect(client.requests[0].tools[0].description).toMatch(/- coffee: Makes coffee\n- tea: Makes tea$/);
  expect(JSON.stringify(client.requests[0])).not.toContain('Boil');
  expect((await call('Skill', { name: '../tea' })).isError).toBe(true);
  await session.closeAsync();
});

test.each([
  ['no front matter', 'Boil water.', '--- lines'],
  ['no description', '---\nname: tea\n---\n', 'description'],
  ['broken YAML', '---\nname: tea\ndescription: Use when: asked\n---\n', 'line 3'],
  ['another encoding', Buffer.from('---\ndescription: Th\xe9\n---\n', 'latin1'), 'UTF-8'],
  ['more than 1 MiB', CLEAN + 'x'.repeat(2 ** 20), '1 MiB'],
])('a skill with %s is refused, naming the file and the cause', async (_, content, cause) => {
  await expect(toolSession({ skills: skillsWith(content) })).rejects.toMatchObject({
    code: 'skill_invalid',
    message: expect.stringMatching(`tea/SKILL.md.*${cause}`),
  });
});

test.each([
  ['skills', { dirs: ['nowhere'] }],
  ['mcp', { servers: {} }],
])('asking for %s while it is disabled is refused by sessions and queries alike', async (feature, value) => {
  const options = { client: echo(), capabilities: { [feature]: false }, [feature]: value };
  expect(await outcomeOf(createSession(options))).toBe('capability_disabled');
  expect(await outcomeOf(query({ ...options, prompt: 'hi' }).next())).toBe('capability_disabled');
});
