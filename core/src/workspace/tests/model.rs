//! Random file operations, changes of the rules, checkpoints and restores, against a model that is a map of pictures.

use super::*;

fn run(mut f: Fixture, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut saved: BTreeMap<String, Picture> = BTreeMap::new();
    let mut head: Option<Picture> = None;
    for step in 0..120 {
        let context = format!("seed {seed}, step {step}, {:?}", f.way);
        (0..random.usize(..6)).for_each(|_| meddle(&f.root, &mut random));
        let now = f.picture();
        // By position, as ids are random.
        let chosen = random.choice(f.ids());
        match (random.u8(..14), chosen) {
            (0..=2, Some(target)) => {
                let preview = f.ws.rollback(&target, RollbackOptions { preview: true, ..Default::default() }).unwrap();
                assert_same(&f.picture(), &now, &context);
                let restore = f.rollback(&target);
                assert_same(&f.picture(), &saved[&target], &context);
                assert_eq!((&restore.changes, &restore.kept), (&preview.changes, &vec![]), "{context}");
                assert_eq!(restore.changes.is_empty(), now == saved[&target], "{context}");
                head = Some(saved[&target].clone());
                saved.insert(restore.safety.unwrap(), now);
            }
            (3, Some(target)) => {
                let changes = f.ws.diff(&target, None, DiffOptions { patch: true, ..Default::default() }).unwrap();
                assert_eq!(changes.is_empty(), now == saved[&target], "{context}");
            }
            (4, Some(target)) => {
                f.ws.delete(std::slice::from_ref(&target), false).unwrap();
                saved.remove(&target);
                head = f.ws.status().unwrap().head.map(|id| saved[&id].clone());
            }
            (5, _) => f.reopen(),
            (6, _) => {
                let other = f.other();
                saved.insert(other.checkpoint(CheckpointOptions::default()).unwrap().unwrap().id, now.clone());
                other.close();
                head = Some(now);
            }
            (7, Some(_)) => {
                // Undoing the change just made gives head back, whatever the change was.
                let id = f.save(&format!("turn {step}")).id;
                let safety = f.ws.undo(Some(&id), Default::default()).unwrap().safety.unwrap();
                assert_same(&f.picture(), head.as_ref().unwrap(), &context);
                saved.extend([(id, now.clone()), (safety, now), (f.ws.status().unwrap().head.unwrap(), f.picture())]);
            }
            (8, Some(target)) if saved[&target].contains_key(Path::new("a")) => {
                let options = RollbackOptions { paths: Some(vec!["a".into()]), ..Default::default() };
                let safety = f.ws.rollback(&target, options).unwrap().safety.unwrap();
                let mut expected = now.clone();
                expected.retain(|path, _| !path.starts_with("a"));
                expected.extend(saved[&target].clone().into_iter().filter(|(path, _)| path.starts_with("a")));
                assert_same(&f.picture(), &expected, &context);
                saved.extend([(safety, now), (f.ws.status().unwrap().head.unwrap(), expected.clone())]);
                head = Some(expected);
            }
            _ => {
                let snapshot = f.save_if_changed();
                assert_eq!(snapshot.is_none(), head.as_ref() == Some(&now), "{context}");
                saved.extend(snapshot.map(|snapshot| (snapshot.id, now.clone())));
                head = Some(now);
            }
        }
    }
    assert_eq!(f.ids().into_iter().collect::<std::collections::BTreeSet<_>>(), saved.keys().cloned().collect());
    f.ws.verify().unwrap();
    for (id, expected) in &saved {
        assert_same(&f.exported(id).unwrap(), expected, &format!("seed {seed}, export of {id}"));
    }
}

fn seeds(first: u64) -> std::ops::Range<u64> {
    first..first + if std::env::var_os("WS_CKPT_SOAK").is_some() { 300 } else { 4 }
}

#[test]
fn with_the_watcher() {
    seeds(0).for_each(|seed| run(Fixture::in_memory(Way::Watcher), seed));
}

#[test]
fn with_the_walk() {
    seeds(1_000).for_each(|seed| run(Fixture::in_memory(Way::Walk), seed));
}

#[test]
fn on_the_portable_path() {
    seeds(2_000).for_each(|seed| run(Fixture::in_memory(Way::Portable), seed));
}

const RULES: [&str; 6] = ["", "a\n", "b/\n", "*.b\nc\n", "/a/*\n!/a/b\n", "wide/\n"];

/// Changes files, and now and then what is left out: by a rule, or by a cache tag.
fn meddle_with_rules(f: &Fixture, random: &mut fastrand::Rng) {
    (0..random.usize(..6)).for_each(|_| meddle(&f.root, random));
    match random.u8(..8) {
        0..=2 => f.write(".ws-ckptignore", RULES[random.usize(..RULES.len())]),
        3 if f.at("c").symlink_metadata().is_ok_and(|c| c.is_dir()) => {
            f.write("c/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");
        }
        _ => {}
    }
}

/// Whatever a restore does, taking it back returns to the start, files that are left out included.
fn restores_are_taken_back(mut f: Fixture, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    f.save("first");
    for step in 0..60 {
        let context = format!("seed {seed}, step {step}, {:?}", f.way);
        meddle_with_rules(&f, &mut random);
        f.save(&step.to_string());
        if random.bool() {
            meddle_with_rules(&f, &mut random);
        }
        let (start, target) = (f.picture(), random.choice(f.ids()).unwrap());
        let (is_rollback, conflicts) = (random.bool(), [OnConflict::Keep, OnConflict::Overwrite][random.usize(..2)]);
        let restore = |ws: &Workspace, preview, expect| match is_rollback || target == "first" {
            true => ws.rollback(&target, RollbackOptions { preview, expect, ..Default::default() }),
            false => ws.undo(Some(&target), UndoOptions { preview, expect, conflicts, paths: None }),
        };
        let preview = restore(&f.ws, true, None).expect(&context);
        assert_same(&f.picture(), &start, &context);
        let done = restore(&f.ws, false, Some(preview.plan.clone())).expect(&context);
        assert_eq!(Restore { safety: None, ..done.clone() }, preview, "{context}");
        assert_eq!(done.changes.is_empty(), f.picture() == start, "{context}");
        match random.u8(..4) {
            0 => f.reopen(),
            1 => drop(f.ws.cleanup(None).unwrap()),
            _ => {}
        }
        match random.u8(..4) {
            0 => continue,
            1 => drop(f.rollback(&done.safety.unwrap())),
            _ => drop(f.ws.redo(RedoOptions::default()).expect(&context)),
        }
        assert_same(&f.picture(), &start, &context);
    }
    f.ws.verify().unwrap();
}

#[test]
fn a_restore_and_its_redo_return_to_the_start_as_the_rules_change() {
    for (way, first) in [(Way::Watcher, 3_000), (Way::Walk, 4_000), (Way::Portable, 5_000)] {
        seeds(first).for_each(|seed| restores_are_taken_back(Fixture::in_memory(way), seed));
    }
}
