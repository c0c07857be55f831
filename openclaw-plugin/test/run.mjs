// Runs the unit tests. Node 20 cannot run TypeScript, so each test file is bundled first, with the fake SDK in it.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";

const outdir = mkdtempSync(join(tmpdir(), "ws-ckpt-plugin-tests-"));
try {
  await build({
    entryPoints: ["test/*.test.ts"],
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    format: "esm",
    platform: "node",
    sourcemap: "inline",
    alias: {
      "openclaw/plugin-sdk/gateway-method-runtime": "./test/fake-sdk.ts",
      "openclaw/plugin-sdk/session-transcript-runtime": "./test/fake-sdk.ts",
    },
  });
  const files = readdirSync(outdir).map((name) => join(outdir, name));
  const { status } = spawnSync(process.execPath, ["--enable-source-maps", "--test", ...files], { stdio: "inherit" });
  process.exitCode = status ?? 1;
} finally {
  rmSync(outdir, { recursive: true });
}
