import { Option, type Command } from 'commander';

/** What `addDataOptions` parses. */
export interface DataOptions {
  readonly dir?: string;
  readonly storeDir?: string;
  readonly archiveDir?: string;
  readonly cacheDir?: string;
  readonly config?: string;
  readonly keyFile?: readonly string[];
  readonly baseUrl?: string;
  readonly scope?: string;
}

const DIRECT_OPTIONS = ['dir', 'storeDir', 'archiveDir', 'cacheDir', 'keyFile', 'baseUrl'];

export function addDataOptions(command: Command): Command {
  const config = new Option('--config <file>', "a module that exports the app's hosts, as createHosts() gives them");
  return command
    .optionsGroup('Data:')
    .option('--dir <directory>', 'holds store/, archive/ and cache/, or some of them')
    .option('--store-dir <directory>', 'the store, if it is elsewhere')
    .option('--archive-dir <directory>', 'the archive, if it is elsewhere')
    .option('--cache-dir <directory>', 'the cache, if it is elsewhere')
    .addOption(config.conflicts(DIRECT_OPTIONS))
    .option(
      '--key-file <file>',
      'the key, as base64 or hex; repeat for older keys (default: TANSR_KEY, else the keyring)',
      another,
    )
    .option('--base-url <url>', "the app's backend, which confirms deletes; its token comes from TANSR_BACKEND_TOKEN")
    .option('--scope <id>', "the app's applicationScopeId")
    .optionsGroup('Options:');
}

/** The parser of an option that may be repeated. */
export function another(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}
