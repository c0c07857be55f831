// The plugin's entry. `register` runs several times in a process, in the host's CLI too, so it only registers.

import { useSettings } from "./agent.ts";
import { registerHistory } from "./history.ts";
import type { PluginApi } from "./host.ts";
import { noteRegistration } from "./host-features.ts";
import { registerHostRewinds } from "./host-rewinds.ts";
import { registerRewind } from "./rewind.ts";
import { registerRewrite } from "./rewrite.ts";
import { registerTimeline } from "./timeline.ts";
import { registerTools } from "./tools.ts";
import { registerTurns } from "./turns.ts";

export default {
  id: "ws-ckpt",
  name: "ws-ckpt",
  register(api: PluginApi): void {
    useSettings(api);
    noteRegistration(api);
    registerTools(api);
    registerTurns(api);
    registerTimeline(api);
    registerRewind(api);
    registerHostRewinds(api);
    registerHistory(api);
    registerRewrite(api);
  },
};
