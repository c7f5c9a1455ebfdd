import { InvalidArgumentError, Option, type Command } from 'commander';
import { addDataOptions } from './data.js';

const UNIT_MS = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

/** Declares the commands. Each one's code is imported when it runs. */
export function addOperatorCommands(program: Command): void {
  const add = (usage: string, summary: string, ...examples: string[]): Command =>
    program
      .command(usage)
      .description(summary)
      .option('--json', 'print the result as JSON')
      .addHelpText('after', ['\nExamples:', ...examples.map((example) => `  tansr-hosts ${example}`)].join('\n'));
  const onData: typeof add = (...declaration) => addDataOptions(add(...declaration));
  const endUser = (meaning = "only this end user's sessions"): Option => new Option('--end-user <id>', meaning);
  const idle = (): Option =>
    new Option('--idle <time>', 'only sessions unused for this long: 90s, 15m, 12h, 30d, 2w').argParser(momentBefore);

  onData('list', 'list the sessions, latest first', 'list --dir ./data', 'list --dir ./data --idle 30d --json')
    .addOption(endUser())
    .addOption(idle())
    .addOption(new Option('--state <state>', 'only sessions in this state').choices(['ready', 'deleting', 'damaged']))
    .action(async (options) => (await import('./commands/list.js')).list(options));

  onData('show <id>', 'print one session and its conversation', 'show ticket-7 --dir ./data')
    .option('--archive', 'all that the archive holds, instead of the live history')
    .action(async (id, options) => (await import('./commands/show.js')).show(id, options));

  onData('verify [ids...]', 'check every record of the sessions (default: all)', 'verify --dir ./data')
    .addOption(endUser())
    .action(async (ids, options) => (await import('./commands/verify.js')).verify(ids, options));

  onData('repair <id>', 'save what is intact of a damaged session as a new one', 'repair ticket-7 --dir ./data')
    .option('--as <id>', "the new session's id (default: the old one, then -repaired)")
    .action(async (id, options) => (await import('./commands/repair.js')).repair(id, options));

  onData(
    'export [ids...]',
    'write the sessions (default: all) to a file, decrypted',
    'export --dir ./data --end-user ada -o ada.tar',
    'export --dir ./data -o - | gzip > all.tar.gz',
  )
    .requiredOption('-o, --output <file>', 'the file to write, or - for standard output')
    .addOption(
      new Option('--format <format>', 'tar: the archive; jsonl: the live histories, as OpenAI transcripts')
        .choices(['tar', 'jsonl'])
        .default('tar'),
    )
    .addOption(endUser())
    .action(async (ids, options) => (await import('./commands/export.js')).exportSessions(ids, options));

  onData(
    'import <file>',
    'read an export, or OpenAI transcripts as JSON or JSON lines; - is standard input',
    'import ada.tar --dir ./data',
    'import chats.jsonl --dir ./data --end-user ada',
  )
    .addOption(endUser('the owner of what is imported (default: as exported; for transcripts, the anonymous user)'))
    .action(async (file, options) => (await import('./commands/import.js')).importSessions(file, options));

  onData(
    'purge [ids...]',
    "finish pending deletes, then erase the sessions' cache, and more if asked",
    'purge --dir ./data --idle 30d --dry-run',
    'purge --dir ./data --end-user ada --archive --history --yes',
  )
    .addOption(endUser())
    .addOption(idle())
    .option('--archive', 'erase the archive too')
    .option('--history', "erase the store's history too")
    .option('--dry-run', 'say what would be erased, and erase nothing')
    .option('-y, --yes', 'do not ask first; needed where there is no terminal')
    .action(async (ids, options) => (await import('./commands/purge.js')).purgeSessions(ids, options));

  onData(
    'abandon-delete <id>',
    'withdraw a delete that the backend has not confirmed',
    'abandon-delete ticket-7 --dir ./data',
  ).action(async (id, options) => (await import('./commands/abandon-delete.js')).abandonDelete(id, options));

  onData(
    'rotate-key',
    "wrap every session's data key with a new key",
    'rotate-key --dir ./data --key-file old.key --new-key-file new.key',
    'rotate-key --config ./hosts.mjs',
  )
    .addOption(new Option('--new-key-file <file>', 'the key to rotate to').conflicts('config'))
    .action(async (options) => (await import('./commands/rotate-key.js')).rotateKey(options));

  add('keygen', 'make a random key, as base64', 'keygen -o app.key')
    .option('-o, --output <file>', 'a new file, readable by you alone (default: standard output)')
    .action(async (options) => (await import('./commands/keygen.js')).keygen(options));
}

/** A bare number is refused: a wrong guess at its unit would erase too much. */
function momentBefore(time: string): number {
  const [, count, unit] = /^(\d{1,6}(?:\.\d+)?)([smhdw])$/.exec(time) ?? [];
  if (!unit) throw new InvalidArgumentError('Give a number and one of s, m (minutes), h, d or w, such as 30d.');
  return Date.now() - Math.round(Number(count) * UNIT_MS[unit as keyof typeof UNIT_MS]);
}
