// Modules that only the running host provides. `host-features.ts` says what we take from them.
declare module "openclaw/plugin-sdk/*";
