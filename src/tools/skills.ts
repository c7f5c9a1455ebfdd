import { isUtf8 } from 'node:buffer';
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { systemCodeOf, TansrSdkError, toSdkError } from '../errors.js';
import { isRecord, listOf, nonEmptyText, required, shape, text, type Rule } from '../input/options.js';
import { plainName } from './define-tool.js';
import type { Tool } from './tool.js';

const MAX_SKILL_BYTES = 1024 * 1024;

export interface Skill {
  readonly name: string;
  readonly description: string;
  readonly body: string;
}

export interface SkillsOptions {
  /** Directories that hold `<name>/SKILL.md`. */
  readonly dirs?: readonly string[];
  readonly custom?: readonly Skill[];
}

export function defineSkill(skill: Skill): Skill {
  skillRule(skill, 'defineSkill');
  return skill;
}

const skillRule = shape({ name: required(plainName), description: required(nonEmptyText), body: required(text) });
export const skillsOptions: Rule = shape({ dirs: listOf(nonEmptyText), custom: listOf(skillRule) });

export async function loadSkills(options: SkillsOptions = {}): Promise<Tool[]> {
  const skills = [...(options.custom ?? [])];
  for (const dir of options.dirs ?? []) skills.push(...(await readSkills(dir)));
  if (skills.length === 0) return [];
  skills.sort((a, b) => (a.name < b.name ? -1 : 1));
  const repeated = skills.find((skill, index) => skill.name === skills[index - 1]?.name);
  if (repeated) throw new TansrSdkError('skill_invalid', `Two skills are named ${repeated.name}. Rename one.`);

  const list = skills.map(({ name, description }) => `- ${name}: ${description.trim().replace(/\s+/g, ' ')}`);
  const names = skills.map(({ name }) => name);
  const tool: Tool = {
    name: 'Skill',
    description: ['Loads the instructions of a skill. Use it when a task matches one of these:', ...list].join('\n'),
    inputSchema: { type: 'object', properties: { name: { type: 'string', enum: names } }, required: ['name'] },
    readOnly: true,
    async run(args) {
      const skill = skills.find(({ name }) => isRecord(args) && name === args.name);
      return skill ? { content: skill.body } : { content: `Use one of: ${names.join(', ')}.`, isError: true };
    },
  };
  return [tool];
}

async function readSkills(dir: string): Promise<Skill[]> {
  const names = await readdir(dir).catch((error: unknown) => {
    throw toSdkError(error, 'skill_invalid', `Cannot read ${dir}`, 'Check skills.dirs.');
  });
  const skills: Skill[] = [];
  for (const name of names) {
    const file = join(dir, name, 'SKILL.md');
    try {
      skills.push(await readSkill(file, name));
    } catch (error) {
      if (['ENOENT', 'ENOTDIR'].includes(systemCodeOf(error) ?? '')) continue;
      throw toSdkError(error, 'skill_invalid', `Cannot read ${file}`, 'Check its permissions and front matter.');
    }
  }
  return skills;
}

async function readSkill(file: string, folder: string): Promise<Skill> {
  const invalid = (problem: string): TansrSdkError => new TansrSdkError('skill_invalid', `${file} ${problem}.`);
  const info = await stat(file);
  if (!info.isFile() || info.size > MAX_SKILL_BYTES) throw invalid('must be a file of at most 1 MiB');
  const bytes = await readFile(file);
  if (!isUtf8(bytes)) throw invalid('is not UTF-8. Save it as that');
  const lines = new TextDecoder().decode(bytes).split(/\r\n?|\n/);
  const start = lines.findIndex((line) => line.trim() !== '');
  const end = lines.findIndex((line, index) => index > start && line.trimEnd() === '---');
  if (lines[start]?.trim() !== '---' || end < 0) throw invalid('must start with YAML between --- lines');

  const { parseDocument } = await import('yaml');
  // Blank lines stand for those before it, so that an error's line is the file's.
  const document = parseDocument(
    lines
      .slice(0, end)
      .fill('', 0, start + 1)
      .join('\n'),
    { schema: 'failsafe', logLevel: 'error' },
  );
  const line = document.errors[0]?.linePos?.[0].line;
  if (line)
    throw invalid(`is not valid YAML at line ${line}. Use plain spaces, and put a value that holds ": " in quotes`);
  const front: unknown = document.toJS();
  const { name = folder, description } = isRecord(front) ? front : ({} as Record<string, unknown>);
  if (typeof name !== 'string' || name === '') throw invalid('needs a name that is text');
  if (typeof description !== 'string' || description === '') throw invalid('needs a description in its front matter');
  return {
    name,
    description,
    body: lines
      .slice(end + 1)
      .join('\n')
      .trim(),
  };
}
