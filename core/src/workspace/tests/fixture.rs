//! A workspace with its own store, and a reading of folders that shares no code with the engine.

use super::*;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    File(u32, bstr::BString),
    Link(PathBuf),
    Dir(u32),
    Other,
}

pub type Picture = BTreeMap<PathBuf, Item>;

pub fn picture(root: &Path) -> Picture {
    let (mut items, mut pending) = (Picture::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let item = match metadata.file_type() {
                kind if kind.is_file() => Item::File(metadata.mode() & 0o7777, fs::read(&path).unwrap().into()),
                kind if kind.is_symlink() => Item::Link(path.read_link().unwrap()),
                kind if kind.is_dir() => {
                    pending.push(path.clone());
                    Item::Dir(metadata.mode() & 0o7777)
                }
                _ => Item::Other,
            };
            items.insert(path.strip_prefix(root).unwrap().to_owned(), item);
        }
    }
    items
}

#[track_caller]
pub fn assert_same(found: &Picture, expected: &Picture, context: &str) {
    let differing: Vec<_> =
        found.keys().chain(expected.keys()).filter(|path| found.get(*path) != expected.get(*path)).collect();
    assert!(differing.is_empty(), "{context}: these differ: {differing:?}");
}

pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[track_caller]
pub fn failure<T: std::fmt::Debug>(outcome: Result<T>, code: ErrorCode, mentions: &str) {
    let error = outcome.unwrap_err();
    assert!(error.code() == code && error.message().contains(mentions), "{error:?}");
}

pub fn marked(changes: &[Change]) -> Vec<String> {
    changes.iter().map(|change| format!("{} {}", change.kind.marker(), change.path)).collect()
}

pub fn reasons(skipped: &[Skipped]) -> Vec<(String, Reason)> {
    skipped.iter().map(|skip| (skip.path.to_string(), skip.reason)).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Watcher,
    Walk,
    Portable,
}

/// Runs a case on each of the engine's paths.
pub fn each_way(case: impl Fn(Fixture)) {
    for way in [Way::Watcher, Way::Walk, Way::Portable] {
        println!("{way:?}");
        case(Fixture::new(way));
    }
}

pub struct Fixture {
    pub ws: Workspace,
    pub root: PathBuf,
    pub scratch: PathBuf,
    pub way: Way,
    _folder: tempfile::TempDir,
}

impl Drop for Fixture {
    fn drop(&mut self) {
        self.ws.close();
    }
}

impl Fixture {
    pub fn new(way: Way) -> Self {
        Self::in_folder(way, tempfile::tempdir().unwrap())
    }

    /// For cases that sync thousands of times.
    pub fn in_memory(way: Way) -> Self {
        // Containers have a /dev/shm too small for the free space that a checkpoint leaves.
        let roomy = crate::sys::disk_space(Path::new("/dev/shm")).is_ok_and(|space| space.0 > 2 << 30);
        tempfile::tempdir_in("/dev/shm")
            .ok()
            .filter(|_| roomy)
            .map_or_else(|| Self::new(way), |dir| Self::in_folder(way, dir))
    }

    fn in_folder(way: Way, folder: tempfile::TempDir) -> Self {
        let scratch = folder.path().canonicalize().unwrap();
        let root = scratch.join("work");
        fs::create_dir(&root).unwrap();
        Self { ws: Workspace::open_with(&root, options(&scratch, way)).unwrap(), root, scratch, way, _folder: folder }
    }

    pub fn options(&self) -> Options {
        options(&self.scratch, self.way)
    }

    /// A handle that knows nothing but what is on disk.
    pub fn other(&self) -> Workspace {
        Workspace::open_with(&self.root, self.options()).unwrap()
    }

    pub fn reopen(&mut self) {
        self.ws.close();
        self.ws = self.other();
    }

    pub fn store(&self) -> PathBuf {
        self.ws.0.place.folder.0.clone()
    }

    pub fn store_files(&self, extension: &str) -> Vec<PathBuf> {
        let files = fs::read_dir(self.store()).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = files.filter(|path| path.to_str().unwrap().ends_with(extension)).collect();
        files.sort();
        files
    }

    pub fn store_bytes(&self) -> u64 {
        self.store_files("").iter().map(|file| file.metadata().unwrap().len()).sum()
    }

    pub fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.at(&path).parent().unwrap()).unwrap();
        fs::write(self.at(path), bytes).unwrap();
    }

    pub fn write_all(&self, paths: &[&str], bytes: impl AsRef<[u8]>) {
        paths.iter().for_each(|path| self.write(path, &bytes));
    }

    pub fn text(&self, path: &str) -> String {
        fs::read_to_string(self.at(path)).unwrap()
    }

    pub fn remove(&self, path: impl AsRef<Path>) {
        fs::remove_file(self.at(&path)).or_else(|_| fs::remove_dir_all(self.at(&path))).unwrap();
    }

    pub fn chmod(&self, path: impl AsRef<Path>, mode: u32) {
        fs::set_permissions(self.at(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    pub fn picture(&self) -> Picture {
        picture(&self.root)
    }

    pub fn try_save(&self, id: &str) -> Result<Snapshot> {
        self.ws.checkpoint(CheckpointOptions { id: Some(id.into()), ..Default::default() }).map(Option::unwrap)
    }

    #[track_caller]
    pub fn save(&self, id: &str) -> Snapshot {
        self.try_save(id).unwrap()
    }

    #[track_caller]
    pub fn save_if_changed(&self) -> Option<Snapshot> {
        self.ws.checkpoint(CheckpointOptions { if_changed: true, ..Default::default() }).unwrap()
    }

    pub fn try_rollback(&self, target: &str) -> Result<Restore> {
        self.ws.rollback(target, RollbackOptions::default())
    }

    #[track_caller]
    pub fn rollback(&self, target: &str) -> Restore {
        self.try_rollback(target).unwrap()
    }

    pub fn ids(&self) -> Vec<String> {
        self.ws.list().unwrap().into_iter().map(|snapshot| snapshot.id).collect()
    }

    pub fn exported(&self, id: &str) -> Result<Picture> {
        let copy = tempfile::tempdir_in(&self.scratch).unwrap();
        self.ws.export(id, copy.path()).map(|()| picture(copy.path()))
    }
}

fn options(scratch: &Path, way: Way) -> Options {
    Options {
        watch: way == Way::Watcher,
        portable: way == Way::Portable,
        ..Options::new(Home::at(scratch.join("home")))
    }
}

/// One random change, of any kind that a shell can make. Those that make no sense fail, and are none.
pub fn meddle(root: &Path, random: &mut fastrand::Rng) {
    const NAMES: [&[u8]; 6] = [b"a", b"b", b"c", b"a.b", b"\xff \n", "目".as_bytes()];
    let mut path = || {
        let mut path = root.to_owned();
        for _ in 0..random.usize(1..=3) {
            // Never through a link, which could lead anywhere.
            if !path.is_symlink() {
                path.push(OsStr::from_bytes(NAMES[random.usize(..NAMES.len())]));
            }
        }
        path
    };
    let (mut first, second) = (path(), path());
    // One folder is wide enough for its listing to have several pages, some of the time.
    if random.u8(..4) == 0 {
        let wide = root.join("wide");
        if fs::create_dir(&wide).is_ok() {
            (0..34).for_each(|name| fs::write(wide.join(name.to_string()), "").unwrap());
        }
        first = wide.join(random.u8(..50).to_string());
    }
    let clear = |path: &Path| fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    let _ = fs::create_dir_all(first.parent().unwrap());
    let _ = match random.u8(..12) {
        _ if first.is_symlink() => clear(&first),
        0..=3 => fs::write(&first, noise(random.u64(..20), [0, 5, 5, 300, 6_000][random.usize(..5)])),
        4 => clear(&first),
        5 => clear(&first).and_then(|()| fs::write(&first, "was something else")),
        6 => clear(&first).or(Ok(())).and_then(|()| fs::create_dir(&first)),
        7 => symlink(["nowhere", "a", "../b"][random.usize(..3)], &first),
        8 | 9 => fs::rename(&first, &second),
        10 => fs::set_permissions(&first, fs::Permissions::from_mode([0o700, 0o755, 0o750][random.usize(..3)])),
        _ => fs::read(&first).and_then(|bytes| fs::write(&first, [&bytes[..], b"more"].concat())),
    };
}
