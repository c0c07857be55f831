// Takes the place of the installed plugin's entry, to show it the session readers of a release that we cannot install.
// The file `session-reader` in the home folder names the one to offer. Without that file the plugin sees the real host.
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import plugin from "./unpatched.js";

const choice = `${process.env.HOME}/session-reader`;

function withMember(object, name, value) {
  return new Proxy({}, { get: (_, key) => (key === name ? value() : object[key]) });
}

function sessionReaders(real) {
  if (!existsSync(choice)) return real;
  const readers = {
    async: { getSessionEntryAsync: (chat) => sleep(5).then(() => real.getSessionEntry(chat)) },
    none: {},
  };
  return readers[readFileSync(choice, "utf8")];
}

export default {
  ...plugin,
  register(api) {
    const agent = () => withMember(api.runtime.agent, "session", () => sessionReaders(api.runtime.agent.session));
    plugin.register(withMember(api, "runtime", () => withMember(api.runtime, "agent", agent)));
  },
};
