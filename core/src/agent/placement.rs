//! Decides which store saves each path that a step may change.
//!
//! In order: the chat's own workspace; wherever this turn has already saved the path; the nearest known workspace; the
//! project that it lies in, as a new workspace; and the store of loose paths. So all through a turn a path has one store.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Agent;
use super::sizes::{Size, is_disposable};
use super::steps::real_paths;
use crate::api::Options;
use crate::hosts::saved_state_paths;
use crate::reach::targets::{Harm, Target, Targets};
use crate::turns::{Gap, Trail, Unsaved};
use crate::workspace::{LOOSE_ROOT, Workspace, canonical};

const REPOSITORIES: [&str; 3] = [".git", ".hg", ".jj"];
const PROJECT_FILES: [&str; 16] = [
    "package.json",
    "pyproject.toml",
    "setup.py",
    "requirements.txt",
    "Cargo.toml",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "Gemfile",
    "composer.json",
    "CMakeLists.txt",
    "Makefile",
    "mix.exs",
    "deno.json",
    ".ws-ckptignore",
];
const KERNEL_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];
const TEMPORARY_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/private/tmp", "/private/var/folders"];
/// How many of its turn's earlier folders are watched while a step runs a program that we know nothing about.
const EARLIER_FOLDERS: usize = 4;

/// Where a step's paths are saved. All paths are canonical.
#[derive(Default)]
pub(super) struct Placement {
    /// By the root of each store.
    pub shares: BTreeMap<PathBuf, Share>,
    pub unsaved: Vec<Unsaved>,
    /// Those of `unsaved` that the step would destroy, and that someone would miss.
    pub losses: Vec<Unsaved>,
    pub has_unknown: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Share {
    pub paths: Vec<PathBuf>,
    /// What the step removes or overwrites there.
    pub destroyed: Vec<PathBuf>,
}

struct Placer<'a> {
    agent: &'a Agent,
    options: &'a Options,
    /// The chat's own workspace, unless its turns are kept with the loose paths.
    own: Option<&'a Path>,
    earlier: &'a Trail,
    user_dir: Option<PathBuf>,
    data_dir: PathBuf,
    state_dirs: Vec<PathBuf>,
    /// How much more this step may add to the loose paths.
    room: Option<Size>,
    placement: Placement,
}

impl Placement {
    /// For a chat that is followed nowhere.
    pub fn within(own: &Path, targets: &Targets) -> Self {
        let mut share = Share::default();
        for Target { path, harm, .. } in &targets.list {
            let real = real_paths(path).unwrap_or_else(|| [own.to_owned(), own.to_owned()]);
            share
                .destroyed
                .extend((*harm >= Harm::Overwrite).then(|| real[usize::from(*harm == Harm::Overwrite)].clone()));
            share.paths.extend(real);
        }
        Self { shares: [(own.to_owned(), share)].into(), ..Self::default() }
    }

    /// `earlier` is the turn's trail so far. With `is_open_ended`, the step may also act where the turn has been.
    pub fn of(
        agent: &Agent,
        options: &Options,
        own: &Path,
        earlier: &Trail,
        targets: &Targets,
        is_open_ended: bool,
    ) -> Self {
        let (home, real) = (&options.home, |path: &PathBuf| canonical(path).unwrap_or_else(|_| path.clone()));
        let mut placer = Placer {
            agent,
            options,
            own: Some(own).filter(|own| *own != Path::new(LOOSE_ROOT)),
            earlier,
            user_dir: home.user_dir.as_ref().map(real),
            data_dir: real(&home.data_dir),
            state_dirs: home.host_state_dirs.iter().map(real).collect(),
            room: None,
            placement: Self { has_unknown: targets.has_unknown, ..Self::default() },
        };
        targets.list.iter().for_each(|target| placer.place_target(target));
        let workspaces = || earlier.folders.iter().map(Path::new).filter(|folder| *folder != Path::new(LOOSE_ROOT));
        let mut joining = Vec::from_iter(workspaces().rev().take(if is_open_ended { EARLIER_FOLDERS } else { 0 }));
        // A folder that the turn has a store for keeps its changes there, even when the step names one around it.
        joining.extend(workspaces().filter(|folder| placer.placement.is_reached(folder)));
        let joining = Vec::from_iter(joining.into_iter().filter(|folder| options.home.store_dir(folder).is_dir()));
        for folder in joining {
            placer.placement.shares.entry(folder.to_owned()).or_default();
        }
        placer.placement
    }

    /// Whether another store's share takes `folder` in.
    fn is_reached(&self, folder: &Path) -> bool {
        let holds = |(root, share): (&PathBuf, &Share)| match root == Path::new(LOOSE_ROOT) {
            true => share.paths.iter().any(|path| folder.starts_with(path)),
            false => folder.starts_with(root),
        };
        self.shares.iter().any(holds)
    }
}

impl Placer<'_> {
    fn place_target(&mut self, Target { path, harm, source }: &Target) {
        // Linux shows open files and other processes' folders there as links, which must not be followed.
        let is_kernels =
            |path: &Path| KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm");
        let Some([itself, target]) = real_paths(path).filter(|real| !is_kernels(path) && !is_kernels(&real[1])) else {
            return;
        };
        // Undoing only the arrival of something that was moved would look as if it had been deleted.
        let source = source.as_deref().and_then(real_paths).map(|[source, _]| source);
        if source.is_some_and(|source| self.placement.unsaved.iter().any(|unsaved| source.starts_with(&unsaved.path)))
            && itself.symlink_metadata().is_err()
        {
            return;
        }
        if itself == target || matches!(harm, Harm::Move | Harm::Remove) {
            return self.place(&itself, *harm);
        }
        self.place(&itself, Harm::Move);
        self.place(&target, *harm);
    }

    fn place(&mut self, path: &Path, harm: Harm) {
        if self.user_dir.as_ref().is_some_and(|home| home.starts_with(path)) || path.parent().is_none() {
            self.placement.has_unknown = true;
            return self.leave_out(path, harm, Gap::Home, harm >= Harm::Move);
        }
        if self.is_temporary_root(path) {
            self.placement.has_unknown = true;
            return;
        }
        let stores = self.data_dir.join("stores");
        if path.starts_with(&stores) || stores.starts_with(path) {
            self.leave_out(&stores, harm, Gap::OwnStores, harm >= Harm::Move);
        }
        let own = self.own.filter(|own| path.starts_with(own));
        if path.starts_with(&self.data_dir) && own.is_none_or(|own| self.data_dir.starts_with(own)) {
            return;
        }
        for state_dir in self.state_dirs.clone().iter().filter(|folder| folder.starts_with(path) && folder.exists()) {
            self.place_host_state(state_dir, state_dir, harm);
        }
        let state_dir = self
            .state_dirs
            .iter()
            .filter(|folder| path.starts_with(folder))
            .max_by_key(|folder| folder.as_os_str().len())
            .cloned();
        let is_below_state =
            |root: &&Path| state_dir.as_ref().is_none_or(|folder| root.starts_with(folder) && root != folder);
        match (
            own.filter(is_below_state).map(Path::to_owned).or_else(|| self.workspace_of(path, state_dir.as_deref())),
            state_dir,
        ) {
            (Some(root), _) => self.add(root, path, harm),
            (None, Some(state_dir)) if state_dir == path => {}
            (None, Some(state_dir)) => self.place_host_state(&state_dir, path, harm),
            (None, None) => self.place_loose(path, harm),
        }
    }

    fn is_temporary_root(&self, path: &Path) -> bool {
        path == self.agent.0.temp_dir || TEMPORARY_FOLDERS.iter().any(|folder| path == Path::new(folder))
    }

    /// The workspace for a path outside the chat's own. One that lies in `state_dir` must lie there as well.
    fn workspace_of(&self, path: &Path, state_dir: Option<&Path>) -> Option<PathBuf> {
        let is_setting = |state_dir: &Path| saved_state_paths().any(|saved| path.starts_with(state_dir.join(saved)));
        if self.earlier.loose.iter().any(|loose| path.starts_with(loose)) || state_dir.is_some_and(is_setting) {
            return None;
        }
        let is_fit = |folder: &&Path| {
            folder.parent().is_some()
                && Some(*folder) != state_dir
                && !self.is_temporary_root(folder)
                && !self.user_dir.as_ref().is_some_and(|home| home.starts_with(folder))
        };
        // A link is not the folder that it leads to.
        let above = || path.ancestors().skip(usize::from(path.is_symlink())).take_while(is_fit);
        let is_in_use = |folder: &&Path| {
            self.placement.shares.contains_key(*folder)
                || self.earlier.folders.iter().any(|known| known == folder.as_os_str())
        };
        if let Some(folder) = above().find(is_in_use) {
            return Some(folder.to_owned());
        }
        let loose = self
            .placement
            .shares
            .get(Path::new(LOOSE_ROOT))
            .into_iter()
            .flat_map(|share| &share.paths)
            .map(PathBuf::as_path);
        let loose = Vec::from_iter(loose.chain(self.earlier.loose.iter().map(Path::new)));
        let is_free =
            |folder: &&Path| !loose.iter().any(|loose| loose.starts_with(folder) || folder.starts_with(loose));
        let has_any =
            |folder: &Path, names: &[&str]| names.iter().any(|name| folder.join(name).symlink_metadata().is_ok());
        let known = Workspace::holding(&self.options.home, path).find(|folder| above().any(|fit| fit == *folder));
        // A repository comes before a project file inside it, since git works on all of it at once.
        let projects = [&REPOSITORIES[..], &PROJECT_FILES]
            .into_iter()
            .filter_map(|names| above().find(|folder| has_any(folder, names)));
        known
            .or_else(|| projects.filter(is_free).find(|folder| self.fits_as_workspace(folder)))
            .filter(is_free)
            .map(Path::to_owned)
    }

    fn fits_as_workspace(&self, folder: &Path) -> bool {
        self.measure(folder, self.limit(), true).is_some()
    }

    /// No more than a store may hold.
    fn limit(&self) -> Size {
        let cap = self.options.home.settings().map_or(u64::MAX, |settings| settings.max_store_size);
        Size::LARGE.min(Size { bytes: cap, paths: u64::MAX })
    }

    fn measure(&self, path: &Path, limit: Size, is_workspace: bool) -> Option<Size> {
        let left_out = self
            .state_dirs
            .iter()
            .chain([&self.data_dir])
            .filter(|folder| !path.starts_with(folder))
            .cloned()
            .collect();
        // Walking a huge folder at every step would be slow. A step that destroys one always gets a fresh count.
        let is_remembered = is_workspace || limit.bytes <= Size::SMALL.bytes && limit.paths <= Size::SMALL.paths;
        if is_remembered && self.agent.memory().is_too_large(path, is_workspace) {
            return None;
        }
        let size = Size::of(path, limit, is_workspace, left_out);
        if size.is_none() && is_remembered && path.is_dir() {
            self.agent.memory().note_too_large(path, is_workspace);
        }
        size
    }

    fn place_host_state(&mut self, state_dir: &Path, path: &Path, harm: Harm) {
        let saved = || saved_state_paths().map(|saved| state_dir.join(saved));
        if saved().any(|saved| path.starts_with(saved)) {
            return self.place_loose(path, harm);
        }
        saved().filter(|saved| saved.starts_with(path)).for_each(|saved| self.place_loose(&saved, harm));
        self.leave_out(path, harm, Gap::HostState, harm == Harm::Remove && !is_disposable(path, state_dir));
    }

    fn place_loose(&mut self, path: &Path, harm: Harm) {
        // Of a path that is not there yet, the outermost folder that is missing is saved, as missing.
        let missing = path.ancestors().take_while(|path| path.symlink_metadata().is_err()).last();
        let (path, root) = (missing.unwrap_or(path), PathBuf::from(LOOSE_ROOT));
        if !path.parent().is_some_and(Path::is_dir) {
            return;
        }
        if !self
            .placement
            .shares
            .get(&root)
            .is_some_and(|share| share.paths.iter().any(|known| path.starts_with(known)))
        {
            let (room, is_wanted) = (self.room.unwrap_or_else(|| self.limit()), !self.is_disposable(path));
            let limit = if is_wanted && harm > Harm::Mention { room } else { room.min(Size::SMALL) };
            let Some(size) = self.measure(path, limit, false) else {
                return self.leave_out(
                    path,
                    harm.max(Harm::Change),
                    Gap::TooLarge,
                    is_wanted && harm >= Harm::Overwrite,
                );
            };
            self.room = room.less(size);
        }
        self.add(root, path, harm);
    }

    fn is_disposable(&self, path: &Path) -> bool {
        match self.user_dir.as_ref().filter(|home| path.starts_with(home)) {
            Some(home) => is_disposable(path, home),
            None => {
                path.ancestors().any(|folder| self.is_temporary_root(folder))
                    || is_disposable(path, Path::new(LOOSE_ROOT))
            }
        }
    }

    fn add(&mut self, root: PathBuf, path: &Path, harm: Harm) {
        let is_missed = harm >= Harm::Overwrite && (root != Path::new(LOOSE_ROOT) || !self.is_disposable(path));
        let share = self.placement.shares.entry(root).or_default();
        share.paths.push(path.to_owned());
        share.destroyed.extend(is_missed.then(|| path.to_owned()));
    }

    fn leave_out(&mut self, path: &Path, harm: Harm, gap: Gap, is_loss: bool) {
        let unsaved = Unsaved { path: path.into(), gap };
        if harm > Harm::Mention && !self.placement.unsaved.contains(&unsaved) {
            self.placement.losses.extend((is_loss && path.symlink_metadata().is_ok()).then(|| unsaved.clone()));
            self.placement.unsaved.push(unsaved);
        }
    }
}
