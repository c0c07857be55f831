// Fills dist/ with all that the plugin needs, so that installing it fetches and compiles nothing.
import { cpSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

rmSync("dist", { recursive: true, force: true });

await build({
  entryPoints: ["src/index.ts"],
  outdir: "dist",
  bundle: true,
  format: "esm",
  platform: "node",
  external: ["openclaw/*"],
});
await build({
  entryPoints: ["page/index.html", "page/main.tsx", "page/style.css"],
  outdir: "dist/page",
  bundle: true,
  format: "esm",
  minify: true,
  loader: { ".html": "copy" },
  // The list component is written for React. The page's tsconfig.json maps those names to types, not code.
  alias: { react: "preact/compat", "react-dom": "preact/compat" },
});

const addons = readdirSync("../bindings-node").filter((name) => name.endsWith(".node"));
if (addons.length === 0) throw new Error("bindings-node has no addon yet: run `make dev` or `make dist`");
for (const name of ["index.js", "addon.js", ...addons]) cpSync(`../bindings-node/${name}`, `dist/native/${name}`);
writeFileSync("dist/native/package.json", '{ "type": "commonjs" }\n');
