// The peers are installed once: SQLite's binding takes a minute or two to compile.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const cwd = new URL('.', import.meta.url);
if (!existsSync(new URL('node_modules/.package-lock.json', cwd))) execSync('npm ci', { cwd, stdio: 'inherit' });
