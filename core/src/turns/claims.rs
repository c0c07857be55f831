//! Who owns what has changed since the last look.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::state::{Activity, Doubt, Progress, Scope, TurnId};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Author {
    Turn(TurnId),
    /// Any of these turns, or nobody's.
    Uncertain(Vec<TurnId>, Doubt),
    Host,
    User,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Claim {
    pub author: Author,
    /// `None` is all that no earlier claim takes.
    pub paths: Option<Vec<Vec<u8>>>,
}

/// The claims in order of precedence. The last takes all that is left.
///
/// `seeds` are the files that the host would write by itself, and that the workspace lacked at the last look.
pub(crate) fn claims(activity: &Activity, seeds: Vec<Vec<u8>>) -> Vec<Claim> {
    let commands = || activity.steps.iter().filter(|step| step.scope == Scope::Anything);
    let turns: BTreeSet<&TurnId> = commands().map(|step| &step.turn).collect();
    let uncertain = |turns: BTreeSet<&TurnId>, doubt| Author::Uncertain(turns.into_iter().cloned().collect(), doubt);
    let rest = match turns.first() {
        _ if commands().any(|step| step.progress == Progress::CutOff) => uncertain(turns, Doubt::CutOff),
        Some(&only) if turns.len() == 1 => Author::Turn(only.clone()),
        Some(_) => uncertain(turns, Doubt::Overlap),
        None if activity.jobs.is_empty() => Author::User,
        None => uncertain(activity.jobs.iter().map(|(turn, _)| turn).collect(), Doubt::Background),
    };

    // Two file tools that name one path may both have written it.
    let mut namers: BTreeMap<&Vec<u8>, (BTreeSet<&TurnId>, bool)> = BTreeMap::new();
    for step in &activity.steps {
        if let Scope::Paths(paths) = &step.scope {
            for path in paths {
                let (turns, is_cut_off) = namers.entry(path).or_default();
                turns.insert(&step.turn);
                *is_cut_off |= step.progress == Progress::CutOff;
            }
        }
    }
    let mut claims: Vec<Claim> = Vec::new();
    for (path, (turns, is_cut_off)) in namers {
        let author = match turns.first() {
            _ if is_cut_off => uncertain(turns, Doubt::CutOff),
            Some(&only) if turns.len() == 1 => Author::Turn(only.clone()),
            _ => uncertain(turns, Doubt::Overlap),
        };
        match claims.iter_mut().find(|claim| claim.author == author) {
            Some(claim) => claim.paths.get_or_insert_default().push(path.clone()),
            None if author == rest => {}
            None => claims.push(Claim { author, paths: Some(vec![path.clone()]) }),
        }
    }
    if !seeds.is_empty() && commands().all(|step| step.progress == Progress::CutOff) {
        claims.push(Claim { author: Author::Host, paths: Some(seeds) });
    }
    claims.push(Claim { author: rest, paths: None });
    claims
}
