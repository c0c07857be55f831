//! Which files' lines a client may see that can only read.

use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};

use crate::api::Change;

/// The names of files and folders that usually hold keys or passwords. A repository's config can have a token in a URL.
const SECRET_NAMES: &str = ".env .env.* .env-* *.env .envrc .dev.vars *.pem *.key *.p12 *.pfx *.jks *.keystore *.ppk id_rsa* \
    id_dsa* id_ecdsa* id_ed25519* .netrc .npmrc .yarnrc* .pypirc .pgpass .my.cnf .htpasswd .git-credentials .git .ssh .aws \
    .gnupg .kube .docker kubeconfig *credential* *secret* token token.* tokens.* *.token auth.json auth-profiles.json* \
    *service?account*.json *.tfvars *.tfstate* .mcp.json openclaw.json* .openclaw .hermes";
const SAMPLE_ENDINGS: [&str; 3] = [".example", ".sample", ".template"];

static SECRET: LazyLock<Option<GlobSet>> = LazyLock::new(|| {
    let globs = SECRET_NAMES.split_whitespace().map(|name| GlobBuilder::new(name).case_insensitive(true).build());
    GlobSet::new(globs.collect::<Result<Vec<_>, _>>().ok()?).ok()
});

/// What a client that is no admin must not see.
#[derive(Debug, Clone, Default)]
pub struct Reader {
    /// The host's own tokens and passwords, which may have been copied into any file.
    pub secrets: Vec<String>,
}

impl Reader {
    /// An absolute path is one outside the chat's workspace.
    pub(super) fn may_see(&self, change: &Change) -> bool {
        let is_secret = |name: &[u8]| {
            let name = String::from_utf8_lossy(name);
            SECRET.as_ref().is_none_or(|names| names.is_match(&*name))
                && !SAMPLE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        };
        let patch = change.patch.as_deref().unwrap_or_default();
        !change.ends().any(|path| path.as_path().is_absolute() || path.names().any(is_secret))
            && !self.secrets.iter().any(|secret| !secret.is_empty() && patch.contains(secret))
    }
}
