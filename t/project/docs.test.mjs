import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { certificate } from '../lib/certificate.mjs';
import { Gateway, createLab, root } from '../lib/index.mjs';

const read = (file) => fs.readFileSync(path.join(root, file), 'utf8');
const filesIn = (dir, suffix) => fs.readdirSync(path.join(root, dir), { recursive: true })
  .filter((file) => file.endsWith(suffix)).map((file) => path.join(dir, file)).sort();
const captures = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);
const unique = (items) => [...new Set(items)].sort();

const code = filesIn('ngx_rivet_module/http', '.c').map(read).join('');
const reference = filesIn('docs/reference', '.md').map(read).join('');
const pages = ['README.md', ...filesIn('docs', '.md')];

const commandTable = /ngx_command_t +\w+\[\] = \{(.*?)^\};/gms;
const namesIn = (source) => captures(source, /ngx_string\("(rivet_\w+)"\)/g);

test('the reference and the code list the same directives', () => {
  const directives = captures(code, commandTable).flatMap(namesIn);
  assert.ok(directives.includes('rivet_store'));
  assert.deepEqual(captures(reference, /^### `?(rivet_\w+)/gm).sort(), directives.sort());
});

test('each directive has its syntax, its default and its context', () => {
  for (const section of reference.split(/^### `?(?=rivet_)/m).slice(1)) {
    assert.match(section.split(/^##+ /m)[0], /Syntax.*Default.*Context/s);
  }
});

test('the reference and the code list the same variables', () => {
  const variables = namesIn(code.replace(commandTable, ''));
  assert.ok(variables.includes('rivet_actor'));
  assert.deepEqual(unique(captures(reference, /\$(rivet_\w+)/g)), unique(variables));
});

test('links between pages lead somewhere', () => {
  const anchor = (heading) => heading.toLowerCase().replace(/[^\w -]/g, '').replaceAll(' ', '-');
  const broken = pages.flatMap((page) => captures(read(page).replace(/^```.*?^```/gms, ''), /\]\(([^):]+)\)/g)
    .filter((link) => {
      const [file, fragment] = link.split('#');
      const target = file ? path.join(path.dirname(page), file) : page;
      return !fs.existsSync(path.join(root, target))
        || (fragment && !captures(read(target), /^#+ (.*)/gm).map(anchor).includes(fragment));
    })
    .map((link) => `${page}: ${link}`));
  assert.deepEqual(broken, []);
});

test('the README links to every page', () => {
  const linked = captures(read('README.md'), /\]\(([^)#]+)/g);
  assert.deepEqual(filesIn('docs', '.md').filter((page) => !linked.includes(page)), []);
});

function configs() {
  const blocks = pages.flatMap((page) => [...read(page).matchAll(/^ *```nginx\n(.*?)^ *```/gms)].map((match) => ({
    name: `${page}:${match.input.slice(0, match.index).split('\n').length}`,
    text: match[1],
  })));
  const files = [...filesIn('docs', '.conf'), 'ngx_rivet_module/conf/rivet'];
  return [...blocks, ...files.map((name) => ({ name, text: read(name) }))];
}

/** Moves a config's paths into the gateway's directory and its ports to loopback, and makes the files that it reads. */
function relocate(text, gateway, pem) {
  text = text
    .replace(/(^|\s)#.*/g, '')
    .replace(/^\s*(load_module|user|pid|worker_processes) .*|^\s*events\s*\{[^}]*\}/gm, '')
    .replace(/\blisten +[^\s;]+/g, (_, offset) => `listen unix:${gateway.path(`${offset}.sock`)}`)
    .replace(/(?<=[\s=:]|file:\/\/)\/(etc|var|run|srv|usr)\/[^\s;]*/g, (file) => {
      const moved = gateway.path(file.replace(/^\/etc\/nginx\/(?=\w+_params)/, ''));
      fs.mkdirSync(path.dirname(moved), { recursive: true });
      return moved;
    });
  const filesNamed = (pattern) => captures(text, pattern).filter((file) => file !== 'off').map((file) => {
    const name = path.relative(gateway.dir, path.resolve(gateway.dir, file));
    assert.ok(!name.startsWith('..'), `${file} was not moved into the test's directory`);
    return name;
  });
  const create = (pattern, content) => filesNamed(pattern).forEach((name) => gateway.write(name, content));
  create(/(?:rivet_tokens +|tokens=)([^\s;]+)/g, 'a-token\n');
  create(/(?:_certificate(?:_key)? +|\bca=)([^\s;]+)/g, pem);
  create(/credentials=(?:file:)?(\/[^\s;]+)/g, '[default]\naws_access_key_id = a\naws_secret_access_key = b\n');
  filesNamed(/(?:file:\/\/|_cache_path +)([^\s;]+)/g).forEach((name) => fs.mkdirSync(gateway.path(name), { recursive: true }));
  return text;
}

/** Whole configurations that put a fragment in each context, with what it refers to. */
function settings(text) {
  const cacheZones = [...text.matchAll(/\b(proxy|fastcgi)_cache +(?!off)(\w+);/g)]
    .filter(([, , zone]) => !text.includes(`keys_zone=${zone}:`))
    .map(([, kind, zone]) => `${kind}_cache_path ${zone} keys_zone=${zone}:1m;`);
  const missing = [
    Gateway.paths,
    /\brivet_store /.test(text) ? '' : 'rivet_store s3://bucket endpoint=http://127.0.0.1:9;',
    /upstream +actors\b/.test(text) ? '' : 'upstream actors { rivet_workers; }',
    ...unique(cacheZones),
  ].join('\n');
  if (/^\s*http *\{/m.test(text)) return [text.replace(/^\s*http *\{/m, `$& ${Gateway.paths}`)];
  const server = (body) => `server { listen unix:server.sock; ${body} }`;
  return [text, server(text), server(`location / { ${text} }`), `upstream example { ${text} }`]
    .map((body) => `http { ${missing}\n${body} }`).concat(text);
}

test('every configuration in the docs loads', async (t) => {
  const lab = await createLab(t);
  const { key, cert } = await certificate(lab, 'docs.example');
  for (const { name, text } of configs()) {
    await t.test(name, async () => {
      const gateway = await lab.newGateway({
        allow: [/\[emerg\]/],
        files: { fastcgi_params: '', 'fastcgi.conf': '', 'mime.types': '' },
      });
      const refusals = [];
      for (const conf of settings(relocate(text, gateway, `${cert}${key}`))) {
        gateway.configure({ conf });
        const { ok, output } = await gateway.check();
        if (ok) return;
        refusals.push(output.split('\n')[0]);
      }
      assert.fail(refusals.join('\n'));
    });
  }
});
