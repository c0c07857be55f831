// Times the npm package that is installed in the current directory.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { Workspace } = createRequire(`${process.cwd()}/`)("ws-ckpt");
let ws;
const calls = {
  ready: () => null,
  open: (folder) => {
    ws = new Workspace(folder);
  },
  checkpoint: async () => (await ws.checkpoint({ ifChanged: true }))?.id,
  diff: async (from, to) => (await ws.diff(from, to)).length,
  rollback: async (target) => (await ws.rollback(target)).changes.length,
  undo: async (snapshot) => (await ws.undo(snapshot)).changes.length,
  redo: async () => (await ws.redo()).changes.length,
  log: async (path) => (await ws.log(path)).length,
  list: async () => (await ws.list({ limit: 10 })).length,
  close: () => ws.close(),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  const started = performance.now();
  const value = await calls[name](...args);
  console.log(JSON.stringify([performance.now() - started, value]));
}
