// Builds differ from folder to folder, so a test checks freshness by these hashes of the sources.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';

const files = ['package.json', 'tsconfig.json', ...['src', 'style'].flatMap(d => readdirSync(d).map(f => `${d}/${f}`))];
const hash = file => createHash('sha256').update(readFileSync(file, 'utf8').replaceAll('\r\n', '\n')).digest('hex');
writeFileSync('prebuilt/sources.json', JSON.stringify(Object.fromEntries(files.map(f => [f, hash(f)])), null, 2) + '\n');
