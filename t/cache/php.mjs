// PHP behind the configurations that the manual prints.

import fs from 'node:fs';
import path from 'node:path';
import { Gateway, provide, root, startProgram, until } from '../lib/index.mjs';

/** The code blocks in one language of a page, from a heading on. */
export function blocks(page, language, heading = '') {
  const text = fs.readFileSync(path.join(root, page), 'utf8');
  return [...text.slice(text.indexOf(heading)).matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, 'gs'))].map((match) => match[1]);
}

/** Writes files into the lab's document root, and serves them. */
export async function startPhp(lab, files, flags = ['-n']) {
  const file = (name) => path.join(lab.dir, name);
  for (const [name, text] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(file(`html/${name}`)), { recursive: true });
    fs.writeFileSync(file(`html/${name}`), text);
  }
  fs.writeFileSync(file('php.conf'), `[global]\nerror_log = ${file('php.log')}\n[site]\nlisten = ${file('php.sock')}\npm = static\npm.max_children = 2\n`);
  // As nginx.org ships it: only Debian's sets HTTP_HOST.
  fs.writeFileSync(file('fastcgi_params'), fs.readFileSync('/etc/nginx/fastcgi_params', 'utf8').replace(/.*HTTP_HOST.*/g, ''));
  const php = startProgram(provide('php-fpm'), [...flags, '-F', '-R', '-y', file('php.conf')], { log: file('php.out') });
  lab.defer(() => php.stop());
  await until(() => fs.existsSync(file('php.sock')));
}

/** The inside of an http block, moved to the test's bucket, ports and directories. Port 8081 becomes `h2Port`. */
export const localised = (lab, text) => (gateway) => `http { ${Gateway.paths} ${text} }`
  .replace('s3://my-bucket/prod', `${lab.bucket.url} endpoint=${lab.s3.endpoint}`)
  .replace(':8081', `:${gateway.h2Port}`)
  .replace('listen 80', `listen 127.0.0.1:${gateway.port}`)
  .replace('/rivet/state', '/state')
  .replaceAll('/var/lib/nginx', gateway.dir)
  .replace('/var/www', lab.dir)
  .replace('/run/php/php-fpm.sock', `${lab.dir}/php.sock`)
  .replace(/include +/g, 'include /etc/nginx/')
  .replaceAll('/etc/nginx/fastcgi_params', `${lab.dir}/fastcgi_params`);

/** Options for a CachedSite that follows a recipe. The purge server also gets the API, for the test to watch. */
export function recipe(lab, heading, extra = '') {
  const shared = blocks('docs/recipes.md', 'nginx')[0].replace(/\}\s*$/, () => `${extra} location /_rivet/ { rivet_api; rivet_tokens off; } }`);
  return { server: () => '', apiPort: 'h2Port', conf: localised(lab, shared + blocks('docs/recipes.md', 'nginx', heading)[0]) };
}
