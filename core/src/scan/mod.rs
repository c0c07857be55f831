//! Finds out what the workspace holds now. Reads the workspace, and never writes it.
//!
//! A scan has two halves: `look` updates a model of the workspace from `stat`, and `capture` reads what that showed to
//! have changed. Between them the size of the work is known, and can be fitted to the room in the store.

mod budget;
mod cache;
mod capture;
mod hints;
mod model;
mod prefetch;
mod read;
mod rules;
mod stamp;
mod walk;
#[cfg_attr(not(target_os = "linux"), path = "no_watcher.rs")]
mod watcher;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::io::Errno;

pub(crate) use read::read_leaf;
pub(crate) use rules::{CACHE_TAG, IGNORE_FILE, MAX_IGNORE_LEN, Rules, has_cache_tag};
pub(crate) use stamp::{SECOND, Stamp, now};

use self::budget::Budget;
use self::cache::Cache;
use self::capture::Capture;
use self::hints::Hint;
use self::model::{Content, Dir, Nature};
use self::walk::{Place, Walk};
use self::watcher::Watcher;
use crate::api::ScanMode;
use crate::api::error::{Context, ErrorCode, Result};
use crate::path::RelPath;
use crate::progress::{Phase, Progress};
use crate::store::{Disk, Id, Store};
use crate::sys::{FileSystem, HostFiles, Identity, Pool, identity, is_exhaustion, open_dir, open_on_the_way};
use crate::tree::{Forest, Node, Omission, Omitted, Selection, overlay};

/// The start of the names under which a restore builds files before it renames them.
pub(crate) const STAGING_PREFIX: &str = ".ws-ckpt-staged-";
/// Bounds how long a change that gives no event can go unseen.
const WALK_INTERVAL: Duration = Duration::from_secs(600);

/// The workspace's folder, open, and what a scan of it needs.
pub(crate) struct Site<'a> {
    pub path: &'a Path,
    pub root: OwnedFd,
    /// Folders that are ours or a host's.
    pub internal: Vec<Identity>,
    /// Set for the store of loose paths, whose root is the whole file system.
    pub focus: Option<Focus>,
    /// The `.git` files outside the workspace that the same restore removes, through another store.
    pub leaving: Vec<PathBuf>,
    pub host_files: HostFiles,
    pub pool: &'a Pool,
    pub progress: &'a Progress,
}

/// The only paths that a scan looks at. The folders above them are not even listed.
pub(crate) struct Focus {
    pub paths: Selection,
    /// The tree from which a capture takes all other paths.
    pub rest: Option<Node>,
}

/// How far a look goes beyond what the watcher reports. Without a watcher every look is a walk.
#[derive(Clone, Copy)]
pub(crate) enum Depth<'a> {
    Changes,
    /// Also has these files read again, whatever their stamps say.
    Reread(&'a [RelPath]),
    /// Looks at every path, for this reason.
    Everything(&'static str),
}

pub(crate) struct Scanner {
    root: PathBuf,
    model: Box<Dir>,
    loaded: bool,
    cache: Cache,
    rules: Rules,
    /// The rules that the model's entries were let in under.
    vetted_by: Option<Id>,
    watching: Watching,
    last_walk: Option<Walked>,
    unsteady: Vec<RelPath>,
    paths_before: u64,
    /// Whether the stat cache is far enough behind that it should not wait for an idle moment.
    cache_is_due: bool,
}

enum Watching {
    Never(&'static str),
    /// Not set up, or given up for this reason. The next periodic walk tries again.
    Off(String, Option<Instant>),
    On(Box<Watcher>),
}

struct Walked {
    at: Instant,
    root: Identity,
    internal: Vec<Identity>,
    why: &'static str,
}

/// A path that cannot be read is left out, and the rest goes on. Running out of descriptors or memory stops the scan.
fn unreadable(errno: Errno, path: &RelPath) -> Result<Omission> {
    if is_exhaustion(errno) {
        return Err(errno).context(|| format!("read {path} (raise this process's limits, such as `ulimit -n`)"));
    }
    Ok(Omission::Unreadable)
}

/// Opens a folder of the workspace one name at a time, following no link.
pub(crate) fn open_below(root: BorrowedFd<'_>, path: &RelPath) -> rustix::io::Result<OwnedFd> {
    let (folder, name) = path.split();
    let mut above: Option<OwnedFd> = None;
    for name in folder.names() {
        above = Some(open_on_the_way(above.as_ref().map_or(root, AsFd::as_fd), name)?);
    }
    open_dir(above.as_ref().map_or(root, AsFd::as_fd), if name.is_empty() { b"." } else { name })
}

impl Scanner {
    /// `never_watch` is why not, if so.
    pub fn new(root: &Path, never_watch: Option<&'static str>) -> Self {
        Self {
            root: root.into(),
            model: Dir::new(),
            loaded: false,
            cache: Cache::default(),
            rules: Rules::parse(b""),
            vetted_by: None,
            watching: never_watch
                .map_or_else(|| Watching::Off("nothing has been scanned yet".into(), None), Watching::Never),
            last_walk: None,
            unsteady: Vec::new(),
            paths_before: 0,
            cache_is_due: false,
        }
    }

    pub fn mode(&self) -> (ScanMode, String) {
        match (&self.watching, &self.last_walk) {
            (Watching::Never(why), _) => (ScanMode::Walk, (*why).into()),
            (Watching::Off(why, _), _) => (ScanMode::Walk, why.clone()),
            (Watching::On(_), None) => (ScanMode::Walk, "the last scan did not finish".into()),
            (Watching::On(_), Some(walked)) => {
                (ScanMode::Watcher, format!("inotify reports changes; the last full walk ran because {}", walked.why))
            }
        }
    }

    /// Updates the model.
    pub fn look(&mut self, site: &Site<'_>, disk: &dyn Disk, depth: Depth<'_>) -> Result<()> {
        site.progress.begin(Phase::Scanning, 0);
        if !std::mem::replace(&mut self.loaded, true)
            && let Some((model, vetted_by)) = self.cache.load(disk, site.pool)
        {
            (self.model, self.vetted_by) = (model, vetted_by);
        }
        if matches!(&self.watching, Watching::Off(_, since) if since.is_none_or(|since| since.elapsed() > WALK_INTERVAL))
        {
            self.watching = Watcher::new(&self.root).map_or_else(give_up, |watcher| Watching::On(Box::new(watcher)));
            self.last_walk = None;
        }
        let root = identity(&rustix::fs::fstat(&site.root).context(|| "look at the workspace")?);
        // Taken for the length of the scan: if that fails, the next one walks.
        let (mut hints, last_walk) = (Hint::default(), self.last_walk.take());
        let doubt = match &mut self.watching {
            Watching::On(watcher) => watcher.drain(&mut hints).err().or_else(|| {
                let doubt = match &last_walk {
                    None => "the watches had to be set up",
                    Some(walked) if walked.root != root || hints.replaced => "the workspace's folder was replaced",
                    Some(_) => return None,
                };
                watcher.restart();
                Some(doubt)
            }),
            _ => Some("there is no watcher"),
        };
        let walk = match depth {
            Depth::Changes => None,
            Depth::Everything(why) => Some(why),
            Depth::Reread(paths) => {
                paths.iter().for_each(|path| hints.at(path).written = true);
                None
            }
        };
        self.rules.refresh(site.root.as_fd());
        let rules_changed = self.vetted_by.take() != Some(self.rules.fingerprint);
        let mut why = doubt.or(walk).or(match &last_walk {
            Some(walked) if rules_changed || walked.internal != site.internal => Some("what is left out changed"),
            Some(walked) if walked.at.elapsed() < WALK_INTERVAL => None,
            _ => Some("ten minutes had passed"),
        });
        if self.walk(site, &hints, why.is_some(), rules_changed, true)? && why.is_none() {
            why = Some("a new hard link appeared");
            self.walk(site, &Hint::default(), true, false, true)?;
        }
        if let Watching::On(watcher) = &self.watching
            && let Some(failure) = watcher.failure()
        {
            self.watching = give_up(failure);
            if why.is_none() {
                self.walk(site, &Hint::default(), true, false, true)?;
            }
        }
        self.vetted_by = Some(self.rules.fingerprint);
        self.cache_is_due |= why.is_some() || self.model.totals.unread_bytes > 4 << 20;
        let walked = |why| Walked { at: Instant::now(), root, internal: site.internal.clone(), why };
        self.last_walk = why.map(walked).or(last_walk);
        Ok(())
    }

    /// Returns whether it met a new hard link.
    fn walk(&mut self, site: &Site<'_>, hints: &Hint, full: bool, rules_changed: bool, watch: bool) -> Result<bool> {
        let watcher = if let (Watching::On(watcher), true) = (&self.watching, watch) { Some(&**watcher) } else { None };
        let (internal, pool, progress) = (&site.internal[..], site.pool, site.progress);
        let walk = Walk {
            rules: &self.rules,
            rules_changed,
            internal,
            host_files: &site.host_files,
            watcher,
            pool,
            progress,
            met_new_link: false.into(),
        };
        let dir = site.root.as_fd();
        let stat = rustix::fs::fstat(dir).context(|| "look at the workspace")?;
        let (path, device, file_system) = (&RelPath::default(), identity(&stat).0, FileSystem::of(dir));
        let focus = site.focus.as_ref().map_or(&Selection::All, |focus| &focus.paths);
        let place = Place {
            dir,
            path,
            focus,
            hint: Some(hints),
            full,
            rewatch: false,
            closed: None,
            device,
            file_system,
            depth: 0,
        };
        match walk.visit_dir(place, &stat, &mut self.model) {
            Ok(Ok(())) => Ok(walk.met_new_link.into_inner()),
            failed => {
                // A half-updated model could hide a change below a folder that looks untouched.
                (self.model, self.loaded) = (Dir::new(), false);
                let unlisted =
                    || ErrorCode::Io.error(format!("cannot list {}; check its permissions", self.root.display()));
                Err(failed.err().unwrap_or_else(unlisted))
            }
        }
    }

    /// Takes `paths` in, whatever rule left them out. The next look walks, and applies the rules afresh.
    pub fn force(&mut self, site: &Site<'_>, paths: &[RelPath]) -> Result<()> {
        let mut hints = Hint::default();
        paths.iter().for_each(|path| hints.force(path));
        self.vetted_by = None;
        self.walk(site, &hints, false, false, false).map(drop)
    }

    /// How many bytes a capture would read.
    pub fn unread_bytes(&self) -> u64 {
        self.model.totals.unread_bytes
    }

    pub fn reconsider_too_large(&mut self, room: u64) {
        budget::reconsider(&mut self.model, room);
    }

    /// Leaves out the largest unread files, until the rest fits in `room`.
    pub fn fit(&mut self, site: &Site<'_>, store: &Store, base: Option<Node>, room: u64) -> Result<()> {
        site.progress.begin(Phase::Checking, self.unread_bytes());
        Budget { root: site.root.as_fd(), store, host_files: &site.host_files, progress: site.progress }.fit(
            &mut self.model,
            base,
            room,
        )
    }

    /// The tree of what the last look saw. All of `base` must be in the store.
    pub fn capture(&mut self, site: &Site<'_>, forest: &Forest<'_>, base: Option<Node>) -> Result<Node> {
        site.progress.begin(Phase::Saving, self.unread_bytes());
        let capture = Capture {
            forest,
            host_files: &site.host_files,
            pool: site.pool,
            progress: site.progress,
            unsteady: Default::default(),
        };
        let tree = capture.dir(site.root.as_fd(), &RelPath::default(), &mut self.model, base);
        self.unsteady = capture.unsteady.into_inner();
        let tree = tree?;
        let Some(Focus { paths, rest }) = &site.focus else { return Ok(tree) };
        Ok(overlay(forest, *rest, Some(tree), paths)?.unwrap_or(tree))
    }

    /// What the last capture left out, in tree order.
    pub fn left_out(&self) -> Vec<Omitted> {
        let mut found = Vec::new();
        self.model.collect_left_out(&RelPath::default(), &mut found);
        found
    }

    /// The paths that could not be read, and the unread files whose own mode will keep us out.
    pub fn barred(&self) -> Vec<RelPath> {
        let unreadable = self.left_out().into_iter().filter(|each| each.reason == Omission::Unreadable);
        let mut paths: Vec<RelPath> = unreadable.map(|each| each.path).collect();
        if !rustix::process::geteuid().is_root() {
            self.model.collect_barred(&RelPath::default(), &mut paths);
        }
        paths.sort();
        paths.dedup();
        paths
    }

    /// What the user should know of the last capture, beside what it left out.
    pub fn remark(&self) -> Option<String> {
        let paths = crate::api::error::some_of(self.unsteady.iter());
        let torn =
            (!paths.is_empty()).then(|| format!("Being written while saved, so perhaps caught halfway: {paths}."));
        torn.into_iter().chain(self.rules.problem.clone()).reduce(|first, second| format!("{first} {second}"))
    }

    /// The stamp under which `path` is sure to hold what the last capture took.
    pub fn vouching_stamp(&self, path: &RelPath) -> Option<Stamp> {
        self.model
            .leaf(path)
            .filter(|leaf| matches!(leaf.content, Content::Known { racy: false, nature: Nature::Plain, .. }))
            .map(|leaf| leaf.stamp)
    }

    /// The stamp of a file or link, as the last look saw it.
    pub fn stamp(&self, path: &RelPath) -> Option<Stamp> {
        self.model.leaf(path).map(|leaf| leaf.stamp)
    }

    /// Whether the model has grown by much since this was last asked, which takes several times its size in passing.
    pub fn has_grown(&mut self) -> bool {
        self.model.totals.paths > std::mem::replace(&mut self.paths_before, self.model.totals.paths) + 20_000
    }

    pub fn cache_is_behind(&self) -> bool {
        self.model.totals.uncached && self.vetted_by.is_some()
    }

    pub fn cache_is_due(&self) -> bool {
        self.cache_is_due
    }

    pub fn save_cache(&mut self, disk: &dyn Disk) {
        if let Some(rules) = self.vetted_by.filter(|_| self.cache_is_behind()) {
            self.cache.save(disk, &mut self.model, rules);
            self.model.totals.uncached = false;
        }
        self.cache_is_due = false;
    }

    /// Drops the model, here and on disk.
    pub fn forget(&mut self, disk: &dyn Disk) {
        (self.model, self.vetted_by, self.last_walk) = (Dir::new(), None, None);
        self.cache.remove(disk);
    }
}

/// Releasing the watches leaves them to the user's other programs.
fn give_up(why: String) -> Watching {
    Watching::Off(why, Some(Instant::now()))
}
