import { homedir } from 'node:os';
import { basename, dirname, resolve, sep } from 'node:path';
import * as z from 'zod';
import { TansrSdkError } from '../../index.js';

/** What the `${…}` in an MCP file's values stand for. */
export interface Variables {
  readonly workspace: string;
  readonly environment: NodeJS.ProcessEnv;
  /** Those that the program for which the file was written would define. */
  readonly predefined: ReadonlyMap<string, string>;
  readonly inputDefaults: ReadonlyMap<string, string | undefined>;
}

/** The second form, without `$`, is opencode's. */
const VARIABLE = /\$\{(?:(env|input|command|config):(?!-))?([\w./-]+?)(?::-([^${}]*))?\}|(?<!\$)\{env:(\w+)\}/g;
const INPUTS = z.array(z.object({ id: z.string(), default: z.string().optional() })).catch([]);

export function variablesOf(file: string, environment: NodeJS.ProcessEnv, inputs: unknown): Variables {
  const folder = dirname(resolve(file));
  const workspace = workspaceOf(folder, basename(file));
  const predefined = new Map([
    ...['workspaceFolder', 'workspaceRoot', 'CLAUDE_PROJECT_DIR'].map((name) => [name, workspace] as const),
    ['workspaceFolderBasename', basename(workspace)],
    ['CLAUDE_PLUGIN_ROOT', folder],
    ['userHome', homedir()],
    ['cwd', process.cwd()],
    ['pathSeparator', sep],
    ['/', sep],
  ]);
  const inputDefaults = new Map(INPUTS.parse(inputs).map((input) => [input.id, input.default]));
  return { workspace, environment, predefined, inputDefaults };
}

export function expand(value: string, path: string, { environment, predefined, inputDefaults }: Variables): string {
  const refuse = (problem: string): never => {
    throw new TansrSdkError('invalid_options', `${path} ${problem}.`);
  };
  return value.replace(VARIABLE, (match, kind?: string, word?: string, fallback?: string, bare?: string) => {
    const name = word ?? (bare as string);
    if (kind === 'command' || kind === 'config') return refuse(`uses an editor's \${${kind}:…}. Write its value`);
    if (kind === 'input') {
      const variable = `MCP_INPUT_${name.toUpperCase().replace(/\W/g, '_')}`;
      const answer = environment[variable] ?? inputDefaults.get(name);
      return answer ?? refuse(`uses the input ${name}. Set the environment variable ${variable}`);
    }
    const found = Object.hasOwn(environment, name) ? environment[name] : kind ? undefined : predefined.get(name);
    if (found === undefined && !/^\w+$/.test(name)) return match; // For a shell among the arguments.
    return (
      (fallback === undefined ? found : found || fallback) ?? refuse(`uses the environment variable ${name}. Set it`)
    );
  });
}

export function expandHome(path: string): string {
  return path.replace(/^~(?=$|[/\\])/, () => homedir());
}

/** A project's file lies at its root, or in an editor's folder there. A user's own file serves whichever is current. */
function workspaceOf(folder: string, name: string): string {
  const isEditors = ['.vscode', '.cursor', '.roo', '.gemini', '.zed'].includes(basename(folder));
  const project = isEditors ? dirname(folder) : name === '.mcp.json' ? folder : undefined;
  return project === undefined || project === homedir() ? process.cwd() : project;
}
