// Builds the addon and index.d.ts into this folder. Arguments go to `cargo build`.
import { spawnSync } from "node:child_process";
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { generateTypeDef } from "@napi-rs/cli";
import { addonFile } from "./addon.js";

const here = dirname(fileURLToPath(import.meta.url));
const args = ["build", "--message-format=json-render-diagnostics", ...process.argv.slice(2)];
const cargo = spawnSync("cargo", args, { cwd: here, stdio: ["ignore", "pipe", "inherit"], maxBuffer: Infinity });
if (cargo.error) console.error("cannot run cargo: building ws-ckpt from source needs Rust (https://rustup.rs)");
if (cargo.status !== 0) process.exit(1);
const messages = String(cargo.stdout)
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
  .filter((message) => message.package_id?.includes("#ws-ckpt-node@"));

// Writing over an addon that a process has loaded would crash that process.
rmSync(addonFile(), { force: true });
copyFileSync(messages.find((message) => message.target?.kind.includes("cdylib")).filenames[0], addonFile());

const typeDefDir = messages.find((message) => message.out_dir).out_dir;
const dtsHeader = ["header.d.ts", "results.d.ts"].map((name) => `${readFileSync(join(here, name), "utf8")}\n`).join("");
writeFileSync(join(here, "index.d.ts"), (await generateTypeDef({ typeDefDir, dtsHeader, cwd: here })).dts);
