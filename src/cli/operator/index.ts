import { Argument, InvalidArgumentError, Option, type Command } from 'commander';
import { addDataOptions, another } from '../data-options.js';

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
  const selecting: typeof add = (...declaration) =>
    onData(...declaration).addOption(
      new Option('--default-scope', 'only sessions that have no applicationScopeId').conflicts('scope'),
    );
  const destroying: typeof add = (...declaration) =>
    selecting(...declaration)
      .addOption(endUser())
      .addOption(idle())
      .option('--dry-run', 'say what would happen, and change nothing')
      .addOption(yes());
  const yes = (): Option => new Option('-y, --yes', 'do not ask first; needed where there is no terminal');
  const endUser = (meaning = "only this end user's sessions"): Option => new Option('--end-user <id>', meaning);
  const idle = (): Option =>
    new Option('--idle <time>', 'only sessions unused for this long: 90s, 15m, 12h, 30d, 2w').argParser(momentBefore);

  selecting('list', 'list the sessions, latest first', 'list --dir ./data', 'list --dir ./data --idle 30d --json')
    .addOption(endUser())
    .addOption(idle())
    .addOption(new Option('--state <state>', 'only sessions in this state').choices(['ready', 'deleting', 'damaged']))
    .action(async (options) => (await import('./list.js')).list(options));

  onData('show <id>', 'print one session and its conversation', 'show ticket-7 --dir ./data')
    .option('--archive', 'all that the archive holds, instead of the live history')
    .action(async (id, options) => (await import('./show.js')).show(id, options));

  selecting(
    'search <text> [ids...]',
    'find a text, ignoring case, in compacted turns too; - reads it from standard input',
    'search "order 1207" --dir ./data',
    'search - --dir ./data --end-user ada < card.txt',
  )
    .addOption(endUser())
    .addOption(idle())
    .option('--limit <count>', 'stop after this many hits', positive)
    .action(async (text, ids, options) => (await import('./search.js')).search(text, ids, options));

  selecting('verify [ids...]', 'check every record of the sessions (default: all)', 'verify --dir ./data')
    .addOption(endUser())
    .action(async (ids, options) => (await import('./verify.js')).verify(ids, options));

  onData('repair <id>', 'save what is intact of a damaged session as a new one', 'repair ticket-7 --dir ./data')
    .option('--as <id>', "the new session's id (default: the old one, then -repaired)")
    .action(async (id, options) => (await import('./repair.js')).repair(id, options));

  selecting(
    'export [ids...]',
    'write the sessions (default: all) to a file, decrypted',
    'export --dir ./data --end-user ada -o ada.tar',
    'export --dir ./data -o - | gzip > all.tar.gz',
  )
    .requiredOption('-o, --output <file>', 'the file to write, or - for standard output')
    .addOption(
      new Option('--format <format>', 'tar: all that is held; jsonl: the conversations, as OpenAI transcripts')
        .choices(['tar', 'jsonl'])
        .default('tar'),
    )
    .addOption(endUser())
    .action(async (ids, options) => (await import('./export.js')).exportSessions(ids, options));

  onData(
    'import <file>',
    'read an export, or transcripts as JSON or JSON lines; - is standard input',
    'import ada.tar --dir ./data',
    'import chats.jsonl --dir ./data --end-user ada',
  )
    .addOption(endUser('the owner of what is imported (default: as exported; for transcripts, the anonymous user)'))
    .action(async (file, options) => (await import('./import.js')).importSessions(file, options));

  onData(
    'copy',
    'bring another place up to date: a backup, a restore, a move, or a sealed copy of a plain store',
    'copy --dir ./data --to-dir /backup/data',
    'copy --dir ./data --to-config ./postgres-hosts.mjs',
    'copy --dir /backup/data --to-dir ./restored --ledger-only',
  )
    .option('--to-dir <directory>', 'the target, laid out as --dir is')
    .option('--to-key-file <file>', "its key; repeat for older keys (default: the source's)", another)
    .addOption(
      new Option('--to-config <file>', "a module that exports the target's hosts").conflicts(['toDir', 'toKeyFile']),
    )
    .option('--ledger-only', 'copy no session: carry holds and erasures over to data that was restored by other means')
    .option('--dry-run', 'say what would happen, and change nothing')
    .option('-y, --yes', 'on a terminal, do not ask before erasing from the target')
    .action(async (options) => (await import('./copy.js')).copy(options));

  destroying(
    'erase [ids...]',
    'close the sessions, erase them from every part for good, and record that',
    'erase --dir ./data --end-user ada --reason "request 81"',
    'erase --dir ./data --idle 30d --reason retention --yes',
  )
    .option('--reason <text>', 'why, for the ledger, where it stays: do not name the person')
    .action(async (ids, options) => (await import('./erase.js')).erase(ids, options));

  selecting(
    'erasures',
    'print the record of erasures, deletes, redactions and holds',
    'erasures --dir ./data --end-user ada',
  )
    .addOption(endUser('only what concerns this end user'))
    .option('--session <id>', 'only what concerns this session')
    .action(async (options) => (await import('./erasures.js')).erasures(options));

  destroying(
    'redact [ids...]',
    'remove a text from the sessions (default: all), for good; it asks for the text, or reads standard input',
    'redact --dir ./data --end-user ada',
    'redact --dir ./data --text-file card.txt --reason "ticket 7" --yes',
  )
    .addOption(new Option('--text <text>', "the text, which then stays in the shell's history").conflicts('textFile'))
    .option('--text-file <file>', 'a file that holds the text')
    .option('--replacement <text>', 'what takes its place (default: [redacted])')
    .option('--reason <text>', 'why, for the ledger, where it stays')
    .action(async (ids, options) => (await import('./redact.js')).redact(ids, options));

  onData(
    'hold [ids...]',
    'stop every delete and redaction of an end user or of sessions',
    'hold --dir ./data --end-user ada --reason "case 12"',
  )
    .addOption(endUser('all that this end user has, and will have'))
    .requiredOption('--reason <text>', 'why, for the ledger')
    .action(async (ids, options) => (await import('./holds.js')).hold(ids, options));

  onData('lift-hold [ids...]', 'end a legal hold', 'lift-hold --dir ./data --end-user ada --reason "case 12"')
    .addOption(endUser('the hold on this end user'))
    .requiredOption('--reason <text>', 'why, for the ledger; of several holds, the reason of the one that is meant')
    .action(async (ids, options) => (await import('./holds.js')).liftHold(ids, options));

  onData('holds', 'list the legal holds, oldest first', 'holds --dir ./data').action(async (options) =>
    (await import('./holds.js')).holds(options),
  );

  destroying(
    'purge [ids...]',
    'finish pending deletes, then erase chosen parts of sessions that are not open',
    'purge --dir ./data --idle 7d --cache-only',
    'purge ticket-7 --dir ./data --archive --history --yes',
  )
    .addOption(
      new Option('--cache-only', 'erase the cache alone (default, with ids)').conflicts(['archive', 'history']),
    )
    .option('--archive', 'erase the archive too')
    .option('--history', "erase the store's history too")
    .action(async (ids, options) => (await import('./purge.js')).purge(ids, options));

  onData('forget-part', 'say that a part which cannot be named is gone for good', 'forget-part cache --dir ./data')
    .addArgument(new Argument('<part>').choices(['store', 'archive', 'cache']))
    .addOption(yes())
    .action(async (part, options) => (await import('./forget-part.js')).forgetPart(part, options));

  onData(
    'abandon-delete <id>',
    'withdraw a delete that the backend has not confirmed',
    'abandon-delete ticket-7 --dir ./data',
  ).action(async (id, options) => (await import('./abandon-delete.js')).abandonDelete(id, options));

  onData(
    'rotate-key',
    "wrap every session's data key with a new key",
    'rotate-key --dir ./data --key-file old.key --new-key-file new.key',
    'rotate-key --config ./hosts.mjs',
  )
    .addOption(new Option('--new-key-file <file>', 'the key to rotate to').conflicts('config'))
    .action(async (options) => (await import('./rotate-key.js')).rotateKey(options));

  add('keygen', 'make a random key, as base64', 'keygen -o app.key')
    .option('-o, --output <file>', 'a new file, readable by you alone (default: standard output)')
    .action(async (options) => (await import('./keygen.js')).keygen(options));
}

function positive(value: string): number {
  if (/^[1-9]\d{0,8}$/.test(value)) return Number(value);
  throw new InvalidArgumentError('Give a whole number from 1.');
}

/** A bare number is refused: a wrong guess at its unit would erase too much. */
function momentBefore(time: string): number {
  const [, count, unit] = /^(\d{1,6}(?:\.\d+)?)([smhdw])$/.exec(time) ?? [];
  if (!unit) throw new InvalidArgumentError('Give a number and one of s, m (minutes), h, d or w, such as 30d.');
  return Date.now() - Math.round(Number(count) * UNIT_MS[unit as keyof typeof UNIT_MS]);
}
