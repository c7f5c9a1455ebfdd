import { isDeepStrictEqual } from 'node:util';
import { TansrSdkError } from '../errors.js';
import { isRecord, listOf, nonEmptyText, required, shape, text, type Rule } from '../input/options.js';
import { plainName } from './define-tool.js';
import { findSkillFiles, unreadable, type Skip } from './find-skills.js';
import { readSkill, type Skill } from './skill-file.js';
import type { Tool, Warn } from './tool.js';

export type { Skill };

export interface SkillsOptions {
  /** Directories that are searched for `SKILL.md`. Of two skills with one name, the first is used. */
  readonly dirs?: readonly string[];
  readonly custom?: readonly Skill[];
}

export function defineSkill(skill: Skill): Skill {
  skillRule(skill, 'defineSkill');
  return skill;
}

const skillRule = shape({ name: required(plainName), description: required(nonEmptyText), body: required(text) });
export const skillsOptions: Rule = shape({ dirs: listOf(nonEmptyText), custom: listOf(skillRule) });

export async function loadSkills(options: SkillsOptions, warn: Warn): Promise<Tool[]> {
  const skills = await gather(options, (path, why) => warn('skill_skipped', `${path} is left out: ${why}.`));
  if (skills.length === 0) return [];
  skills.sort((a, b) => (a.name < b.name ? -1 : 1));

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

async function gather({ custom = [], dirs = [] }: SkillsOptions, skip: Skip): Promise<Skill[]> {
  const skills = new Map<string, Skill>();
  for (const skill of custom) {
    if (skills.has(skill.name))
      throw new TansrSdkError('skill_invalid', `Two skills are named ${skill.name}. Rename one.`);
    skills.set(skill.name, skill);
  }
  for (const file of await findSkillFiles(dirs, skip)) {
    const skill = await readSkill(file).catch(unreadable);
    if (typeof skill === 'string') skip(file, skill);
    else if (!skills.has(skill.name)) skills.set(skill.name, skill);
    else if (!isDeepStrictEqual(skill, skills.get(skill.name))) skip(file, 'an earlier skill has its name. Rename one');
  }
  return [...skills.values()];
}
