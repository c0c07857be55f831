//! Random chats against a model that knows who really wrote each file. `TURNS` sets how many turns are played.
//!
//! Every write makes a new file, so an undo is right if the files that go are all the work of the turn that it names,
//! that turn is the latest which could be meant, and each of its files is gone or named in the reply.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

const CHATS: [&str; 3] = ["a", "b", "c"];
const TURNS_IN_A_RUN: usize = 50;

#[derive(Debug, Default)]
struct Turn {
    chat: usize,
    /// Which of the key's chats it is in, and its number there.
    reset: u32,
    number: u64,
    by_host: bool,
    /// It ran something that is not known to only read.
    has_run: bool,
    is_undone: bool,
}

#[derive(Default)]
struct Speaker {
    reset: u32,
    turns: u64,
    /// The turn in progress.
    open: Option<(usize, Chat)>,
}

struct Step {
    turn: usize,
    chat: Chat,
    call: Call,
    /// The one file that a file tool may write.
    path: Option<String>,
    /// Its end will never be reported.
    is_lost: bool,
}

struct World {
    stage: Stage,
    random: fastrand::Rng,
    speakers: [Speaker; 3],
    turns: Vec<Turn>,
    steps: Vec<Step>,
    /// The turns that have a job in the background.
    jobs: Vec<usize>,
    /// The turn that wrote each file, or `None` for the user.
    authors: BTreeMap<String, Option<usize>>,
    /// The files that nobody could tell from a running command's work, and that the design gives to its turn.
    blamed: BTreeMap<String, BTreeSet<usize>>,
    serial: usize,
    undos: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        let (speakers, turns, steps, jobs, authors, blamed) = Default::default();
        let (stage, random) = (Stage::new(Host::OpenClaw), fastrand::Rng::with_seed(seed));
        Self { stage, random, speakers, turns, steps, jobs, authors, blamed, serial: 0, undos: 0 }
    }

    fn name(&mut self) -> String {
        self.serial += 1;
        format!("f{}_", self.serial)
    }

    fn present(&self) -> BTreeSet<String> {
        fs::read_dir(&self.stage.root).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    fn write(&mut self, author: Option<usize>, path: Option<String>) {
        let commands = self.steps.iter().filter(|step| step.path.is_none() && path.is_none());
        let blamed = commands.map(|step| step.turn).collect();
        let path = path.unwrap_or_else(|| self.name());
        self.stage.write(&path, &path);
        self.blamed.insert(path.clone(), blamed);
        self.authors.insert(path, author);
    }

    fn begin_turn(&mut self, at: usize, by_host: bool) -> Chat {
        // A step that has not reported its end by now never will.
        self.steps.retain(|step| step.chat.session != CHATS[at]);
        let (run, speaker) = (Some(self.name()), &mut self.speakers[at]);
        let chat = Chat { run, session_id: Some(speaker.reset.to_string()), ..self.stage.chat(CHATS[at]) };
        speaker.turns += 1;
        speaker.open = Some((self.turns.len(), chat.clone()));
        self.turns.push(Turn { chat: at, reset: speaker.reset, number: speaker.turns, by_host, ..Turn::default() });
        self.stage.agent().begin_turn(&chat, Some(&Prompt { by_host, ..prompt("go") })).wait().unwrap();
        chat
    }

    fn begin_step(&mut self, turn: usize, mut chat: Chat) {
        if self.random.u8(..8) == 0 {
            let key = self.name();
            self.stage.agent().subagent_spawned(&chat, &key).wait().unwrap();
            chat = self.stage.chat(&key);
        }
        let (kind, path) = (self.random.u8(..4), self.name());
        let (tool, arguments) = match kind {
            0 => ("exec", json!({"command": "git status && ls"})),
            1 => ("write", json!({ "path": path })),
            _ => ("exec", json!({"command": "./build"})),
        };
        let call = Call { id: Some(path.clone()), arguments, ..call(tool) };
        self.stage.open(&chat, &call);
        if kind > 0 {
            (self.turns[turn].has_run, self.turns[turn].is_undone) = (true, false);
            let is_lost = chat.run.is_some() && self.random.u8(..12) == 0;
            self.steps.push(Step { turn, chat, call, path: (kind == 1).then_some(path), is_lost });
        }
    }

    fn end_step(&mut self, at: usize) {
        if self.steps[at].is_lost {
            return;
        }
        if self.random.u8(..5) > 0 {
            self.write(Some(self.steps[at].turn), self.steps[at].path.clone());
        }
        let Step { turn, chat, mut call, path, .. } = self.steps.remove(at);
        if path.is_none() && self.random.u8(..15) == 0 {
            call.result = json!({"status": "running"});
            self.jobs.push(turn);
        }
        self.stage.agent().after_tool(&chat, &call).wait().unwrap();
    }

    fn finish_steps(&mut self, speaker: usize) {
        for at in (0..self.steps.len()).rev() {
            if self.turns[self.steps[at].turn].chat == speaker {
                self.end_step(at);
            }
        }
    }

    fn undo(&mut self, at: usize) {
        self.finish_steps(at);
        let (chat, before) = (self.begin_turn(at, false), self.present());
        let reply = self.stage.try_tool(&chat, "rollback", json!({"target": "last_turn"}), full_access());
        let (text, after) = (&reply.text, self.present());
        assert!(after.is_subset(&before), "{text}");
        let is_own = |turn: &Turn| turn.chat == at && turn.reset == self.speakers[at].reset;
        let has_files = |turn: usize| before.iter().any(|file| self.authors[file] == Some(turn));
        let is_meant = |index: &usize| {
            let turn = &self.turns[*index];
            is_own(turn) && turn.has_run && !turn.is_undone && (!turn.by_host || has_files(*index))
        };
        let latest = (0..self.turns.len()).rfind(is_meant);
        if reply.is_error {
            let is_left = |file: &String| {
                self.authors[file]
                    .is_some_and(|turn| is_meant(&turn) && self.blamed[file].iter().all(|other| *other == turn))
            };
            let has_work_left = before.iter().any(is_left);
            let is_right =
                reply.code == Some(ErrorCode::Ambiguous) || (reply.code == Some(ErrorCode::NotFound) && !has_work_left);
            return assert!(
                is_right && before == after,
                "{:?} was meant: {text}",
                latest.map(|turn| &self.turns[turn])
            );
        }
        let turn = latest.unwrap_or_else(|| panic!("no turn could be meant: {text}"));
        assert!(
            !self.turns[turn].by_host && text.starts_with(&format!("Undid turn {} ", self.turns[turn].number)),
            "{:?} was meant: {text}",
            self.turns[turn]
        );
        for file in before.difference(&after) {
            assert!(
                self.authors[file] == Some(turn) || self.blamed[file].contains(&turn),
                "{file} was not its work: {text}"
            );
        }
        for file in after.iter().filter(|file| self.authors[*file] == Some(turn)) {
            // A job's write during another turn's command counts as that turn's.
            let is_anothers = self.jobs.contains(&turn) || self.blamed[file].iter().any(|other| *other != turn);
            assert!(
                text.contains(file) || text.contains(" more") || is_anothers,
                "{file} is neither undone nor named: {text}"
            );
        }
        self.undos += 1;
        self.turns[turn].is_undone = true;
        if self.random.u8(..4) == 0 {
            match self.random.bool() {
                true => drop(self.stage.tool(&chat, "rollback", offered_calls(text).pop().unwrap())),
                false => drop(self.stage.workspace().redo(Default::default()).unwrap()),
            }
            assert_eq!(self.present(), before);
            self.turns[turn].is_undone = false;
        }
    }

    /// What the store holds, for a failure's report.
    fn dump(&self) {
        let dump = |workspace: &mut crate::workspace::LockedWorkspace| {
            let entries = workspace.catalog.entries(u64::MAX).flatten();
            let entries =
                entries.map(|entry| format!("{} {:?} {:?} {:?}", entry.seq, entry.kind, entry.metadata, entry.undoes));
            let records = workspace.catalog.notes::<Value>("of/turn/", "", usize::MAX)?;
            Ok(Vec::from_iter(
                entries.chain(records.into_iter().map(|(name, record)| format!("{name} {}", json!(record)))),
            ))
        };
        eprintln!("{}", self.stage.workspace().with_session(dump).unwrap().join("\n"));
    }

    fn act(&mut self) {
        let at = self.random.usize(..CHATS.len());
        match (self.random.u8(..100), self.speakers[at].open.clone()) {
            (0..8, _) => self.write(None, None),
            (8..11, _) if !self.jobs.is_empty() => self.write(self.jobs.last().copied(), None),
            (11, _) => self.stage.restart(),
            (12, None) => {
                self.finish_steps(at);
                self.steps.retain(|step| step.chat.session != CHATS[at]);
                self.speakers[at] = Speaker { reset: self.speakers[at].reset + 1, ..Speaker::default() };
            }
            (13..21, _) => self.undo(at),
            (21..60, _) if !self.steps.is_empty() => {
                let step = self.random.usize(..self.steps.len());
                self.end_step(step);
            }
            (60..80, Some((_, chat))) => {
                self.finish_steps(at);
                self.speakers[at].open = None;
                if self.random.u8(..6) > 0 {
                    self.stage.end(&chat);
                    self.steps.retain(|step| step.chat.session != CHATS[at]);
                }
            }
            (_, Some((turn, chat))) => self.begin_step(turn, chat),
            (_, None) => {
                let by_host = self.random.u8(..8) == 0;
                self.begin_turn(at, by_host);
            }
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.dump();
        }
    }
}

#[test]
fn no_undo_is_wrong() {
    let turns = std::env::var("TURNS").map_or(1_000, |text| text.parse().unwrap());
    let mut undos = 0;
    for seed in 0..turns / TURNS_IN_A_RUN {
        IS_FORGETFUL.set(seed % 4 == 3);
        let mut world = World::new(seed as u64);
        eprintln!("seed {seed}");
        while world.turns.len() < TURNS_IN_A_RUN {
            world.act();
        }
        undos += world.undos;
    }
    eprintln!("{undos} undos in {turns} turns");
    assert!(undos > turns / 50, "too few undos were made to show anything");
}
