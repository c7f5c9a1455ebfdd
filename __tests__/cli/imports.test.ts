import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from '@jest/globals';
import { temporaryDirectory } from '../support/basics.js';
import { cli, fileWith } from './operator.js';

const ENTRIES = ['index.js', 'extensions/index.js', 'postgres.js', 'serve/index.js'];
const INTERNALS = ['errors.js', 'host/parts.js', 'extensions/hosts.js', 'serve/routes.js', 'mcp/index.js'];

/** What the project's linter finds in these files: each problem's rule and file. */
function lint(files) {
  const root = temporaryDirectory();
  cpSync('.oxlintrc.json', join(root, '.oxlintrc.json'));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  const { stdout } = spawnSync(process.execPath, [resolve('node_modules/oxlint/bin/oxlint'), '-f', 'json'], {
    cwd: root,
  });
  return JSON.parse(stdout.toString())
    .diagnostics.map(({ code, filename }) => `${code} ${filename}`)
    .sort();
}

test.each(['cli', 'cli/operator', 'cli/agent', 'cli/agent/acp'])('%s may import only the public entries', (place) => {
  const up = '../'.repeat(place.split('/').length);
  const importing = (name, modules) =>
    modules.map((module, index) => [`src/${place}/${name}-${index}.ts`, `export type { A } from '${up}${module}';\n`]);
  const refused = importing('internal', INTERNALS);
  expect(lint(Object.fromEntries([...importing('entry', ENTRIES), ...refused]))).toEqual(
    refused.map(([path]) => `eslint(no-restricted-imports) ${path}`),
  );
});

test('an import cycle among the commands is refused, also one of types alone', () => {
  const naming = (own, other) => `import type { ${other} } from './${other}.js';\nexport type ${own} = ${other}[];\n`;
  expect(lint({ 'src/cli/A.ts': naming('A', 'B'), 'src/cli/B.ts': naming('B', 'A') })).toContain(
    'import(no-cycle) src/cli/A.ts',
  );
});

test('--help loads no library code', async () => {
  // The library's errors are branded with a registered symbol as their module loads, and all of it loads that.
  const spy = `const { for: real } = Symbol; Symbol.for = (name) => (name.includes('tansr') && console.error('loaded'), real(name));`;
  const env = { NODE_OPTIONS: `--require ${JSON.stringify(fileWith(spy, 'spy.cjs'))}` };
  expect(await cli(['--help'], { env })).toMatchObject({ status: 0, stderr: '' });
  expect((await cli(['list', '--dir', temporaryDirectory()], { env })).stderr).toContain('loaded');
});
