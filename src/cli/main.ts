#!/usr/bin/env node
import { Command } from 'commander';
import { addAgentCommands } from './agent/index.js';
import { reportFailure, watchOutput } from './exit.js';
import { refuseRepeatedOptions } from './once-only.js';
import { addOperatorCommands } from './operator/index.js';
import { safeText } from './terminal.js';

// Whatever is imported from here is paid for by `--help`, so each command imports its own code when it runs.

const program = new Command('tansr-hosts')
  .description(
    "Inspect, verify, export and erase an app's sessions, while it runs; or run an agent from a terminal, an editor or HTTP.",
  )
  .exitOverride()
  .configureOutput({ outputError: (text, write) => write(safeText(text)) })
  .showHelpAfterError('Add --help for the options and examples.')
  .addHelpText(
    'after',
    `
Examples:
  tansr-hosts list --dir ./data
  tansr-hosts export --dir ./data --end-user ada -o ada.tar
  tansr-hosts erase --dir ./data --end-user ada --reason "request 81"
  tansr-hosts copy --dir ./data --to-dir /backup/data

Exit status: 0 done, 1 failed or partly done, 2 wrong usage.`,
  );

addOperatorCommands(program);
addAgentCommands(program);
program.commands.forEach(refuseRepeatedOptions);

watchOutput();
await program.parseAsync().catch(reportFailure);
