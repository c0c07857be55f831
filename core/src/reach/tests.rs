use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use super::Conduct::{self, MayWrite, Reads, RunsWsCkpt};
use super::{Reach, of_shell_command};

const READS: &str = include_str!("cases/reads.txt");
const MAY_WRITE: &str = include_str!("cases/may_write.txt");

fn commands(table: &str) -> Vec<String> {
    table.lines().filter(|line| !line.starts_with('#')).map(|line| line.replace('⏎', "\n")).collect()
}

#[track_caller]
fn check(commands: &[impl AsRef<str>], conduct: Conduct, may_detach: bool) {
    let answers = commands.iter().map(|command| (command.as_ref(), of_shell_command(command.as_ref())));
    let wrong: Vec<_> = answers.filter(|(_, reach)| *reach != Reach { conduct, may_detach }).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn reading_commands_are_recognized() {
    check(&commands(READS), Reads, false);
    // These are kept out of the table that is run, because they block, need a server, or set up a home folder.
    check(&["", "# nothing", "tail -f log", "docker ps -a", "cargo --version", "bash -lc 'git status'"], Reads, false);
}

#[test]
fn everything_else_may_write() {
    check(&commands(MAY_WRITE), MayWrite, false);
}

#[test]
fn our_own_subcommands_are_told_apart() {
    for name in ["list", "diff", "status", "log", "ls", "show", "turns", "history", "verify", "--help"] {
        check(&[format!("ws-ckpt {name}"), format!("ws-ckpt -w . --format json {name} | jq .")], Reads, false);
    }
    for name in ["checkpoint -m 'a; b'", "rollback -n 1", "undo", "redo", "pin -s v1"] {
        check(&[format!("ws-ckpt {name}"), format!("cd src && ws-ckpt {name} 2>&1 | tail; ls")], RunsWsCkpt, false);
    }
}

#[test]
fn background_work_is_noticed() {
    check(&["sleep 5 &", "(ls &)", "echo $(ls &)", "bash -c 'ls &'", "setsid ls", "coproc ls"], Reads, true);
    let detaching = [
        "npm run dev > log 2>&1 &",
        "nohup ls",
        "env PORT=1 /usr/bin/nohup ./serve",
        "disown",
        "serve() { ./serve & }; serve",
        "zsh -c './serve &'",
        "docker run -itd image",
        "sudo docker compose up --detach",
        "docker start db",
        "screen -dmS name ./serve",
        "tmux new -d ./serve",
        "tmux send-keys make Enter",
        "pm2 start app.js",
        "./serve &\nif",
    ];
    check(&detaching, MayWrite, true);
    check(&["make && make test", "make &> log", "docker run --rm $image", "tmux ls", "touch '&'"], MayWrite, false);
}

#[test]
fn size_is_limited() {
    check(&[format!("echo {}", "a".repeat((1 << 20) - 5))], Reads, false);
    assert_eq!(of_shell_command(&format!("echo {}", "a".repeat(1 << 20))).conduct, MayWrite);
}

#[test]
fn deep_nesting_is_refused_promptly_on_a_small_stack() {
    let shapes = [
        ("(", ")"),
        ("( : ; ", ")"),
        ("{ ", "; }"),
        ("[", "]"),
        ("a[", "]=1"),
        ("a=([", "]=1)"),
        ("$(", ")"),
        ("$((", "))"),
        ("${x:-", "}"),
        ("$[", "]"),
        ("echo \"$(", ")\""),
        ("cat <(", ")"),
        ("if :; then ", "; fi"),
        ("case a in a) ", "\nesac"),
        ("case a in a) ;; b) ;; c) ( ", ")\nesac"),
        ("f() { ", "; }"),
        ("coproc ", ""),
        ("[[ ! ", " ]]"),
        ("env ", ""),
        ("xargs ", ""),
        ("find -exec ", " \\;"),
        ("cat <<a ", "\na"),
    ];
    let run = move || {
        for (open, close) in shapes {
            for count in [2, 5, 6, 20, 47, 64, 500, 2000, 100_000] {
                for closed in [0, count] {
                    let command = format!("{}rm x{}", open.repeat(count), close.repeat(closed));
                    let start = Instant::now();
                    let conduct = of_shell_command(&command).conduct;
                    assert!(start.elapsed() < Duration::from_secs(5), "{count} times {open:?} was slow");
                    assert!(conduct == MayWrite || open == "cat <<a " && count <= 2000, "{count} times {open:?}");
                }
            }
        }
        check(&[format!("[[ {}a ]]", "a&&".repeat(2000))], Reads, false);
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn random_text_gets_an_answer() {
    let pieces: Vec<&str> =
        "ls|a|é| | |\n|\t|'|\"|`|\\|$|$(|${|$[|(|)|{|}|[|]|<<|<<-|<|>|&|;|#|=|-|1|sed |case ".split('|').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text: String = (0..random.usize(1..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        of_shell_command(&text);
    }
}

fn bash(root: &Path, command: &str) -> Output {
    Command::new("bash")
        .args(["-c", command])
        .current_dir(root.join("project"))
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", root.join("home"))
        .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")])
        .stdin(Stdio::null())
        .output()
        .unwrap()
}

/// The mode, the change time and the content of each file, and the mode of each folder.
type Files = BTreeMap<PathBuf, (u32, Option<(i64, i64, Vec<u8>)>)>;

fn files_under(root: &Path) -> Files {
    let mut files = Files::new();
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let stat = fs::symlink_metadata(&path).unwrap();
        if stat.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        }
        // Git refreshes the file times in its index even when it only reads.
        if !path.ends_with(".git/index") {
            let content = stat.is_file().then(|| (stat.ctime(), stat.ctime_nsec(), fs::read(&path).unwrap()));
            files.insert(path, (stat.mode(), content));
        }
    }
    files
}

#[test]
fn reading_commands_change_no_file_when_bash_runs_them() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path();
    fs::create_dir(root.join("home")).unwrap();
    fs::create_dir(root.join("project")).unwrap();
    let setup = r#"set -e; mkdir src; echo 'fn main() {}' > src/main.rs; echo '{"name": "x"}' > data.json
        printf 'two\none\n' > a.txt; echo three > b.txt
        git init -q --template= .; git config user.name Test; git config user.email test@example.com
        git config maintenance.auto false; git add .; git commit -qm first; git tag v0
        echo stashed >> b.txt; git stash -q; echo changed >> b.txt"#;
    let output = bash(root, setup);
    assert!(output.status.success(), "{output:?}");

    let before = files_under(root);
    // A program that is not installed only makes its command fail.
    for command in commands(READS) {
        assert_eq!(of_shell_command(&command).conduct, Reads, "{command}");
        let output = bash(root, &command);
        assert!(!String::from_utf8_lossy(&output.stderr).contains("syntax error"), "{command}: {output:?}");
        assert!(files_under(root) == before, "{command} changed a file");
    }
    bash(root, "sort -o a.txt a.txt");
    assert!(files_under(root) != before, "the comparison must notice a write");
}
