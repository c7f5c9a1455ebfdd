import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { temporaryDirectory } from './support/basics.js';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const run = promisify(execFile);

const PAGES = [
  ...readdirSync(ROOT).filter((name) => name.endsWith('.md')),
  ...readdirSync(join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' }).flatMap((name) =>
    name.endsWith('.md') ? [`docs/${name}`] : [],
  ),
];
const ENTRIES = Object.entries(JSON.parse(read('package.json')).exports).filter(([, { types }]) => types);

const blocksOf = (language) =>
  PAGES.flatMap((page) =>
    Array.from(read(page).matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\`$`, 'gms')), ([, code], index) => ({
      name: `${page.replaceAll(/\W/g, '-')}-${language}-${index + 1}`,
      code,
    })),
  );

/** A directory in which the package is installed, beside all that it is developed with. */
function app() {
  const root = temporaryDirectory();
  symlinkSync(join(ROOT, 'node_modules'), join(root, 'node_modules'));
  mkdirSync(join(root, 'app/node_modules/@tansr'), { recursive: true });
  symlinkSync(ROOT, join(root, 'app/node_modules/@tansr/sdk'));
  return join(root, 'app');
}

function exportedNames(declarations) {
  const text = read(declarations);
  return [
    ...Array.from(text.matchAll(/^export (?:type )?\{(.+?)\}/gm), ([, list]) => list.match(/\w+(?=,| $)/g)),
    ...Array.from(text.matchAll(/^export (?:interface|type|declare function) (\w+)/gm), ([, name]) => name),
    ...Array.from(text.matchAll(/^export (?:type )?\* from '(.+)\.js'/gm), ([, path]) =>
      exportedNames(join(dirname(declarations), `${path}.d.ts`)),
    ),
  ].flat();
}

test.each(blocksOf('js'))('the program $name runs, and exits by itself', async ({ code }) => {
  const cwd = app();
  writeFileSync(join(cwd, 'main.mjs'), code);
  expect((await run(process.execPath, ['main.mjs'], { cwd, timeout: 50_000 })).stderr).toBe('');
});

test('every fragment compiles against the public types', async () => {
  const cwd = app();
  const globals = [];
  for (const [entry, { default: path }] of ENTRIES) {
    const module = join('@tansr/sdk', entry);
    for (const name of Object.keys(await import(join(ROOT, path))))
      globals.push(`declare const ${name}: typeof import('${module}').${name};`);
  }
  writeFileSync(join(cwd, 'globals.d.ts'), globals.join('\n'));
  const fragments = blocksOf('ts');
  for (const { name, code } of fragments) writeFileSync(join(cwd, `${name}.mts`), code);
  writeFileSync(join(cwd, 'wrong.mts'), 'createSession({ noSuchOption: true });');
  const compilerOptions = {
    noEmit: true,
    module: 'nodenext',
    types: ['node'],
    noImplicitAny: false,
    skipLibCheck: true,
  };
  writeFileSync(join(cwd, 'tsconfig.json'), JSON.stringify({ compilerOptions }));

  const { stdout } = await run(join(ROOT, 'node_modules/.bin/tsc'), ['--pretty', 'false'], { cwd }).catch((end) => end);
  // A fragment may use names, and import files, that the app around it would define.
  const isOfTheApp = /TS(2304|2552|18004)|Cannot find module '(\.|electron)/;
  const errors = stdout.split('\n').filter((line) => line.includes('error TS') && !isOfTheApp.test(line));
  expect(fragments).not.toHaveLength(0);
  expect(errors).toEqual([expect.stringMatching(/^wrong\.mts.*noSuchOption/)]);
});

test('the reference lists each public name, and no other', () => {
  const exported = new Set(ENTRIES.flatMap(([, { types }]) => exportedNames(types)));
  const listed = new Set(Array.from(read('docs/reference/names.md').matchAll(/`(\w+)[`(]/g), ([, name]) => name));
  expect(listed).toEqual(exported);
});

test('the page of errors lists each code', () => {
  const codes = Array.from(read('src/errors.ts').matchAll(/^ {2}\| '(\w+)'/gm), ([, code]) => code);
  const firstCells = read('docs/reference/errors.md')
    .match(/^\| `[^|]+/gm)
    .join('');
  expect(new Set(firstCells.match(/\w+/g))).toEqual(new Set(codes));
});

test.each(PAGES)('each link in %s leads somewhere', (page) => {
  const anchorsOf = (path) =>
    Array.from(read(path).matchAll(/^#+ (.+)$/gm), ([, heading]) =>
      heading
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = Array.from(read(page).matchAll(/\]\(([^):]+)\)/g), ([, link]) => link).filter((link) => {
    const [file, anchor] = link.split('#');
    const target = file ? join(dirname(page), file) : page;
    return !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  });
  expect(broken).toEqual([]);
});
