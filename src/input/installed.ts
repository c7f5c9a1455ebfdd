import { systemCodeOf } from '../errors.js';

/**
 * Where one of our dependencies is installed, or `undefined`. In an app's bundle this code lies outside our package, and
 * under pnpm our dependencies can be seen only from inside it.
 */
export function findInstalled(packageName: string): string | undefined {
  // A CommonJS bundle has no `import.meta`, and webpack fixes it at the place of the build.
  const here = [import.meta.url, typeof __filename === 'string' ? __filename : undefined];
  for (const place of here) {
    const found =
      resolveFrom(resolveFrom(place, '@tansr/sdk/package.json'), packageName) ?? resolveFrom(place, packageName);
    if (found) return found;
  }
  return undefined;
}

/** Loads what `findInstalled` found. */
export function requireInstalled<T>(path: string): T {
  return requireAt(path)(path) as T;
}

/** The same by Node's own `require`, which loads ES modules. The one in jest's sandbox does not. */
export function requireOutsideSandbox<T>(path: string): T {
  const outside = process.getBuiltinModule('node:vm').runInThisContext('process') as NodeJS.Process;
  return requireAt(path, outside)(path) as T;
}

function resolveFrom(place: string | undefined, specifier: string): string | undefined {
  try {
    return place && requireAt(place).resolve(specifier);
  } catch (error) {
    if (['MODULE_NOT_FOUND', 'ERR_INVALID_ARG_VALUE'].includes(systemCodeOf(error) ?? '')) return undefined;
    throw error;
  }
}

/** Bundlers follow a `createRequire` that is imported, and not this one. */
function requireAt(place: string, runtime: NodeJS.Process = process): NodeJS.Require {
  return runtime.getBuiltinModule('node:module').createRequire(place);
}
