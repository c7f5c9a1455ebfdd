import { readdir, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import { systemCodeOf, toSdkError } from '../errors.js';

export type Skip = (path: string, why: string) => void;

/** For each directory given. More is a home or a whole disk, not a collection of skills. */
const MAX_FOLDERS = 5000;
const SKILL_FILE = /^skill\.md$/i;
const NOT_SEARCHED = new Set(['.git', 'node_modules', '.venv', '__pycache__', '__MACOSX']);
/** What someone may have meant as a skill: one that is misnamed, has no folder, or is still packed. */
const LOOKALIKE = /^(?!\.|readme|license|changelog|contributing|agents\.md|claude\.md).*\.(mdc?|md\.txt|skill|zip)$/i;

/** The skill files at any depth, nearest first. Links are followed, and no folder is read twice. */
export async function findSkillFiles(dirs: readonly string[], skip: Skip): Promise<string[]> {
  const seen = new Set<string>();
  const files: string[] = [];
  for (const dir of dirs) files.push(...(await search(resolve(dir), seen, skip)));
  return files;
}

export function unreadable(error: unknown): string {
  return `it cannot be read (${systemCodeOf(error) ?? 'unknown error'}). Check its permissions, and where it links to`;
}

async function search(root: string, seen: Set<string>, warn: Skip): Promise<string[]> {
  const files: string[] = [];
  /** The root and the folders straight under it, while nothing in them has been found or reported. */
  const barren = new Set([root]);
  const account = (path: string): void => {
    barren.delete(root);
    barren.delete(join(root, relative(root, path).split(sep)[0] ?? ''));
  };
  const skip: Skip = (path, why) => {
    account(path);
    warn(path, why);
  };
  const queue = [{ folder: root, isInSkill: false }];
  for (const [index, { folder, isInSkill }] of queue.entries()) {
    if (index === MAX_FOLDERS) {
      warn(`The rest of ${root}`, `it has more than ${MAX_FOLDERS} folders. Name those that hold the skills`);
      return files;
    }
    try {
      const real = await realpath(folder);
      if (seen.has(real)) {
        account(folder);
        continue;
      }
      seen.add(real);
      const entries = (await readdir(folder, { withFileTypes: true })).sort((a, b) => (a.name < b.name ? -1 : 1));
      const isOwned = isInSkill || entries.some(({ name }) => SKILL_FILE.test(name));
      if (isOwned) account(folder);
      else if (dirname(folder) === root && !basename(folder).startsWith('.')) barren.add(folder);
      for (const entry of entries.filter(({ name }) => !NOT_SEARCHED.has(name))) {
        const path = join(folder, entry.name);
        const target = entry.isSymbolicLink() ? await stat(path).catch(unreadable) : entry;
        if (SKILL_FILE.test(entry.name)) files.push(path);
        else if (typeof target !== 'string' && target.isDirectory()) queue.push({ folder: path, isInSkill: isOwned });
        else if (isOwned) continue;
        else if (typeof target === 'string') skip(path, target);
        else if (LOOKALIKE.test(entry.name)) skip(path, 'a skill is a folder with a file named SKILL.md');
      }
    } catch (error) {
      if (index === 0) throw toSdkError(error, 'skill_invalid', `Cannot read ${root}`, 'Check skills.dirs.');
      skip(folder, unreadable(error));
    }
  }
  for (const folder of barren) warn(folder, 'no SKILL.md is in it');
  return files;
}
