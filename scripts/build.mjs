// TypeScript writes the declarations, and esbuild the code: Node loads a few files in half the time of a hundred.
import { execSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, posix } from 'node:path';
import { build } from 'esbuild';

const { exports, bin } = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = Object.values(exports)
  .flatMap((entry) => entry.default ?? [])
  .map((path) => posix.normalize(path));
const forNode = { platform: 'node', target: 'node26' };

rmSync('dist', { recursive: true, force: true });
const { metafile } = await build({
  ...forNode,
  entryPoints: [...entries, ...Object.values(bin)].map((path) => path.replace('dist/', 'src/').replace(/\.js$/, '.ts')),
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  // One copy of each class and registry, whichever entries an app imports.
  splitting: true,
  packages: 'external',
  format: 'esm',
  metafile: true,
});
await buildCommonJs();
writeDeclarations();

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
