//! Who owns what has changed since the last look.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::state::{Activity, Doubt, Progress, Scope, Step, TurnId};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Author {
    Turn(TurnId),
    /// Any of these turns, or nobody's.
    Uncertain(Vec<TurnId>, Doubt),
    Host,
    User,
    /// A turn that the store of a folder inside or around this one records.
    OtherStore,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Claim {
    pub author: Author,
    /// `None` is all that no earlier claim takes.
    pub paths: Option<Vec<Vec<u8>>>,
}

/// What a look covers.
pub(crate) enum Ground {
    /// `seeds` are the files that the host would write by itself, and that the workspace lacked at the last look.
    Workspace { seeds: Vec<Vec<u8>> },
    /// A path that is looked at for the first time seems to have been added, so only a step that names it may own it.
    LoosePaths,
}

/// The claims in order of precedence. The last takes all that is left.
pub(crate) fn claims(activity: &Activity, ground: Ground) -> Vec<Claim> {
    let is_workspace = matches!(ground, Ground::Workspace { .. });
    let commands = Vec::from_iter(activity.steps.iter().filter(|step| is_workspace && step.scope == Scope::Anything));
    let jobs = activity.jobs.iter().filter(|(_, job)| is_workspace && job.paths.is_none()).map(|(turn, _)| turn);
    let rest = match jobs.collect::<BTreeSet<_>>() {
        _ if !commands.is_empty() => author_among(&commands),
        jobs if jobs.is_empty() => Author::User,
        jobs => uncertain(jobs, Doubt::Background),
    };

    let mut claims = claims_to_paths(activity, &commands);
    claims.retain(|claim| claim.author != rest);
    if let Ground::Workspace { seeds } = ground
        && !seeds.is_empty()
        && commands.iter().all(|step| step.progress == Progress::CutOff)
    {
        claims.push(Claim { author: Author::Host, paths: Some(seeds) });
    }
    claims.push(Claim { author: rest, paths: None });
    claims
}

fn uncertain<'t>(turns: impl IntoIterator<Item = &'t TurnId>, doubt: Doubt) -> Author {
    Author::Uncertain(BTreeSet::from_iter(turns).into_iter().cloned().collect(), doubt)
}

/// The author of a change that any of these steps may have made.
fn author_among(steps: &[&Step]) -> Author {
    let turns = steps.iter().map(|step| &step.turn);
    match steps {
        _ if steps.iter().any(|step| step.progress == Progress::CutOff) => uncertain(turns, Doubt::CutOff),
        [first, others @ ..] if others.iter().all(|step| step.turn == first.turn) => Author::Turn(first.turn.clone()),
        _ => uncertain(turns, Doubt::Overlap),
    }
}

/// `path`, and each folder above it.
fn ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = (0..path.len()).filter(|&at| path[at] == b'/');
    [0].into_iter().chain(ends).chain([path.len()]).map(|end| &path[..end])
}

/// The claims of the steps and jobs that name paths. Each turn has at most one, since it gets one snapshot a look.
fn claims_to_paths(activity: &Activity, commands: &[&Step]) -> Vec<Claim> {
    let mut namers: BTreeMap<&[u8], Vec<&Step>> = BTreeMap::new();
    for step in &activity.steps {
        if let Scope::Paths(paths) = &step.scope {
            paths.iter().for_each(|path| namers.entry(path).or_default().push(step));
        }
    }
    let namers_of = |path| Vec::from_iter(ancestors(path).filter_map(|above| namers.get(above)).flatten().copied());
    let mut authors: BTreeMap<&[u8], Author> =
        namers.keys().map(|path| (*path, author_among(&namers_of(path)))).collect();
    for step in &activity.steps {
        for path in &step.shared {
            let rivals = commands.iter().copied().chain(namers_of(path)).filter(|rival| rival.turn != step.turn);
            let rivals = Vec::from_iter(rivals.map(|rival| &rival.turn));
            let author = if rivals.is_empty() { Author::OtherStore } else { uncertain(rivals, Doubt::Overlap) };
            authors.entry(path).or_insert(author);
        }
    }

    // The innermost path wins, so a turn's folder comes after what others claim inside it.
    let holders: BTreeSet<&[u8]> =
        authors.keys().flat_map(|path| ancestors(path).filter(move |above| above != path)).collect();
    let mut claims: Vec<(u8, Claim)> = Vec::new();
    for (path, author) in authors {
        let rank = match author {
            Author::Turn(_) if holders.contains(path) => 2,
            Author::Turn(_) => 0,
            _ => 1,
        };
        match claims.iter_mut().find(|(_, claim)| claim.author == author) {
            Some((known, claim)) => {
                *known = rank.max(*known);
                claim.paths.get_or_insert_default().push(path.to_vec());
            }
            None => claims.push((rank, Claim { author, paths: Some(vec![path.to_vec()]) })),
        }
    }
    claims.sort_by_key(|(rank, _)| *rank);
    let of_jobs = activity
        .jobs
        .iter()
        .filter(|(_, job)| commands.is_empty() && job.paths.as_ref().is_some_and(|paths| !paths.is_empty()));
    let of_jobs =
        of_jobs.map(|(turn, job)| Claim { author: uncertain([turn], Doubt::Background), paths: job.paths.clone() });
    claims.into_iter().map(|(_, claim)| claim).chain(of_jobs).collect()
}
