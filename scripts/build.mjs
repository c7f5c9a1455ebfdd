// TypeScript writes the declarations, and esbuild the code: Node loads a few files in half the time of a hundred.
import { execSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, posix, resolve } from 'node:path';
import { build } from 'esbuild';

const { exports, bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = Object.values(exports)
  .flatMap((entry) => entry.default ?? [])
  .map((path) => posix.normalize(path));
const forNode = { platform: 'node', target: 'node26' };

const sourceOf = (path) => path.replace('dist/', 'src/').replace(/\.js$/, '.ts');

/** What is loaded apart from the main entry, and only ever beside it. */
const SATELLITES = [...entries.slice(1).map(sourceOf), 'src/model/ai-sdk/stream-reply.ts', 'src/mcp/server.ts'];

/** esbuild cuts a chunk for each set of entries that share code. Where all take the whole main entry, that is one chunk. */
const wholeMainEntry = {
  name: 'whole main entry',
  setup(bundler) {
    const satellites = new Set(SATELLITES.map((path) => resolve(path)));
    const main = `import ${JSON.stringify(resolve(sourceOf(entries[0])))};`;
    bundler.onLoad({ filter: /\.ts$/ }, ({ path }) =>
      satellites.has(path) ? { loader: 'ts', contents: main + readFileSync(path, 'utf8') } : undefined,
    );
  },
};

rmSync('dist', { recursive: true, force: true });
const { metafile } = await build({
  ...forNode,
  entryPoints: [...entries, ...Object.values(bin)].map(sourceOf),
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  // One copy of each class and registry, whichever entries an app imports.
  splitting: true,
  packages: 'external',
  format: 'esm',
  metafile: true,
  plugins: [wholeMainEntry],
  ignoreAnnotations: true,
});
await buildCommonJs();
for (const path in metafile.outputs) writeFileSync(path, withDirectBuiltins(readFileSync(path, 'utf8')));
writeDeclarations();

/** An `import` of one of Node's modules runs all its getters, and so loads parts of Node that we never use. */
function withDirectBuiltins(code) {
  return code.replace(
    /^import (\w+|\{[^}]+\}) from ("node:[\w/]+");$/gm,
    (_, names, module) => `var ${names.replaceAll(' as ', ': ')} = process.getBuiltinModule(${module});`,
  );
}

/** The same chunks, for loaders that cannot `require` an ES module, such as jest's. Node itself never loads them. */
async function buildCommonJs() {
  const importsOf = (path) => metafile.outputs[path].imports.filter(({ external }) => !external).map((it) => it.path);
  await build({
    ...forNode,
    entryPoints: reachable(entries, importsOf),
    outbase: 'dist',
    outdir: 'dist/cjs',
    format: 'cjs',
    supported: { 'dynamic-import': false },
    define: { 'import.meta.url': '__filename' },
    minifyWhitespace: true,
    lineLimit: 160,
  });
  writeFileSync('dist/cjs/package.json', '{ "type": "commonjs", "sideEffects": false }\n');
}

/** Only those that the entries lead to. TypeScript takes a declaration's module format from where it lies. */
function writeDeclarations() {
  const all = mkdtempSync(join(tmpdir(), 'tansr-types-'));
  try {
    execSync(`tsc --emitDeclarationOnly --outDir "${all}"`, { stdio: 'inherit' });
    const importsOf = (path) =>
      Array.from(readFileSync(join(all, path), 'utf8').matchAll(/['"](\.\.?\/[^'"]+)\.js['"]/g), ([, name]) =>
        posix.join(posix.dirname(path), `${name}.d.ts`),
      );
    const roots = entries.map((path) => path.replace('dist/', '').replace(/\.js$/, '.d.ts'));
    for (const path of reachable(roots, importsOf)) {
      for (const directory of ['dist', 'dist/cjs']) cpSync(join(all, path), join(directory, path));
    }
  } finally {
    rmSync(all, { recursive: true });
  }
}

function reachable(roots, importsOf) {
  const found = new Set(roots);
  for (const path of found) for (const imported of importsOf(path)) found.add(imported);
  return [...found];
}
