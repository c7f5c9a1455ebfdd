import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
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

async function load(skills) {
  const { session, client, warnings } = await toolSession({ skills });
  await session.run('hi');
  return { listed: client.requests[0].tools[0]?.description.split('\n').slice(1), warnings: await warnings() };
}

test.each([
  ['description: Tidy notes. Covers: dates', 'Tidy notes. Covers: dates'],
  ['argument-hint: [tag] [--dry-run]\ndescription: Tags', 'Tags'],
  ['description: [WIP] Tags\nallowed-tools: Bash(git:*), *', '[WIP] Tags'],
  ['description: "Tea" or "coffee" talk', '"Tea" or "coffee" talk'],
  ['description: "Say \\"tea\\"" # why', 'Say "tea"'],
  ['description: Triage issue #12 and others', 'Triage issue #12 and others'],
  ['description: Make tea # why', 'Make tea'],
  ['description: >-\n  Use when: asked\n\n  twice\nmetadata:\n  name: other', 'Use when: asked twice'],
  ['description: Use when\n  asked: twice', 'Use when asked: twice'],
  ['description: One line\nand another', 'One line and another'],
  ['  Name: tea\n  Description:Indented', 'Indented'],
  ['name: tea', 'Tea Boil water.'],
])('the front matter %j loads as its author meant', async (front, description) => {
  const content = `---\n${front}\n---\n# Tea\n\nBoil water.\n\nPour.`;
  expect(await load(skillsWith(content))).toEqual({ listed: [`- tea: ${description}`], warnings: [] });
});

test.each([
  ['nothing in it', '', 'empty'],
  ['front matter without an end', '---\nname: tea\nBoil.', 'no end'],
  ['a title above its front matter', `# Tea\n${CLEAN}`, 'must come first'],
  ['a ban on the model', '---\ndescription: Deploys\ndisable-model-invocation: true\n---\n', 'disable-model'],
  ['another encoding', Buffer.from('---\ndescription: Th\xe9\n---\n', 'latin1'), 'UTF-8'],
  ['more than 1 MiB', CLEAN + 'x'.repeat(2 ** 20), '1 MiB'],
  ['the name of another', '---\nname: coffee\n---\nMine.', 'has its name'],
])('a skill with %s costs only itself, and a warning names the file and the cause', async (_, content, cause) => {
  const custom = [{ name: 'coffee', description: 'Makes coffee', body: 'Grind.' }];
  expect(await load({ ...skillsWith(content), custom })).toEqual({
    listed: ['- coffee: Makes coffee'],
    warnings: [expect.stringMatching(`^skill_skipped: .*tea/SKILL.md.*${cause}`)],
  });
});

test('skills are found however they are arranged, once each, and what is passed over is named', async () => {
  const [dir, elsewhere] = [temporaryDirectory(), temporaryDirectory()];
  const files = ['lower/skill.md', 'group/deep/SKILL.md', 'group/deep/inner/Skill.MD', 'group/deep/notes.md'];
  files.push('README.md', 'loose.md', 'bare/run.sh', 'node_modules/x/SKILL.md');
  for (const file of [...files.map((name) => join(dir, name)), join(elsewhere, 'SKILL.md')]) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, 'Does it.');
  }
  symlinkSync(elsewhere, join(dir, 'linked'));
  symlinkSync(dir, join(dir, 'group', 'loop'));
  symlinkSync(join(dir, 'moved'), join(dir, 'dangling'));
  expect(await load({ dirs: [join(dir, 'lower'), dir, `${dir}/`] })).toEqual({
    listed: ['deep', 'inner', 'linked', 'lower'].map((name) => `- ${name}: Does it.`),
    warnings: ['dangling .*ENOENT', 'loose.md .*SKILL.md', 'bare .*no SKILL.md'].map((text) =>
      expect.stringMatching(text),
    ),
  });
});

test('a directory that is not there is an error, and one without skills a warning', async () => {
  const dir = temporaryDirectory();
  expect(await outcomeOf(load({ dirs: [join(dir, 'typo')] }))).toBe('skill_invalid');
  expect((await load({ dirs: [dir] })).warnings).toEqual([expect.stringContaining('no SKILL.md')]);
});

test.each([
  ['skills', { dirs: ['nowhere'] }],
  ['mcp', { servers: {} }],
])('asking for %s while it is disabled is refused by sessions and queries alike', async (feature, value) => {
  const options = { client: echo(), capabilities: { [feature]: false }, [feature]: value };
  expect(await outcomeOf(createSession(options))).toBe('capability_disabled');
  expect(await outcomeOf(query({ ...options, prompt: 'hi' }).next())).toBe('capability_disabled');
});
